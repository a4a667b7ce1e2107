package tables

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

func TestClassNamesIgnoreSpelling(t *testing.T) {
	for _, feature := range []string{
		`{"names": ["é", "<"], "_type": "ClassLabel"}`,
		`{"feature": {"id": "\"names\":[1]", "names": ["\u00e9", "\u003c"], "_type": "ClassLabel"}}`,
	} {
		if got := classNames(parseJSON([]byte(feature))); got != `["é","\u003c"]` {
			t.Errorf("%s has the classes %s", feature, got)
		}
	}
}

func FuzzJSONText(f *testing.F) {
	f.Add(`{"a": [1, {"b": "]\"\\"}, []], "\u006b": {}, "c": null, "k": "last"}`)
	f.Add(` [[], "", -1e3, {"k": true}] `)
	f.Add(`{}`)
	f.Fuzz(func(t *testing.T, input string) {
		text := parseJSON([]byte(input))
		classNames(text)
		var wantItems, items []json.RawMessage
		_ = json.Unmarshal(text, &wantItems) // what is no array has none
		for item := range text.items() {
			items = append(items, json.RawMessage(item))
		}
		if len(items)+len(wantItems) > 0 && !reflect.DeepEqual(items, wantItems) {
			t.Errorf("items %s, want %s", items, wantItems)
		}
		want, got := map[string]json.RawMessage{}, map[string]json.RawMessage{}
		if !text.isObject() {
			return
		}
		must.OK(t, json.Unmarshal(text, &want))
		if string(text.get("k")) != string(want["k"]) {
			t.Errorf("k is %s, want %s", text.get("k"), want["k"])
		}
		want["k"] = json.RawMessage("7")
		delete(want, "c")
		must.OK(t, json.Unmarshal(text.with("k", jsonText("7")).with("c", nil), &got))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("edited to %s, want %s", got, want)
		}
	})
}

package job

import (
	"encoding/json"
	"testing"
)

func TestConfigIsOneObject(t *testing.T) {
	for text, isValid := range map[string]bool{
		`{}`: true, ` {"a": [{"a": 1e999}, {"a": null}]} `: true,
		``: false, `null`: false, `[]`: false, `{a: 1}`: false, `{} {}`: false, "{\"a\": \"\xff\"}": false,
		`{"a": 1, "a": 2}`: false, `{"a": [{"b": 1, "b": 2}]}`: false,
	} {
		j := Job{Input: Input{Paths: []string{"model"}}, Output: Output{Path: "out/", Config: json.RawMessage(text)}}
		if err := j.Check(); (err == nil) != isValid {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

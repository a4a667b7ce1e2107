package pyjson_test

import (
	"bytes"
	"testing"

	"github.com/tproc/tproc/internal/pyjson"
)

func FuzzParse(f *testing.F) {
	for _, seed := range []string{`{}`, `null`, `{"a": 1, "b": [NaN, -Infinity, "NaN"], "a": {"c": 1e-05}}`, `{"\u00e9\"": Infinity}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		parsed, err := pyjson.Parse(text)
		if err != nil {
			return
		}
		written := parsed.Text()
		again, err := pyjson.Parse(written)
		if err != nil || !bytes.Equal(again.Text(), written) {
			t.Fatalf("%q is written as %q, which reads back as %q, %v", text, written, again.Text(), err)
		}
	})
}

package format_test

import (
	"testing"

	"github.com/tproc/tproc/io/format"
)

func TestNumberedNames(t *testing.T) {
	for name, want := range map[string]format.NumberedName{
		"model-00001-of-00003.safetensors": {Whole: "model.safetensors", Number: 1, Count: 3},
		"v1.5/data-00000-of-00001":         {Whole: "v1.5/data", Number: 0, Count: 1},
		"q-7-100000-of-100001.gguf":        {Whole: "q-7.gguf", Number: 100000, Count: 100001},
	} {
		if got, ok := format.ParseNumberedName(name); !ok || got != want || want.String() != name {
			t.Errorf("%s parses as %#v, and is built as %s", name, got, want)
		}
	}
	for _, name := range []string{"", "x.npy", "x-of-00003.npy", "x-00001-of-.npy", "x00001-of-00003.npy", "x-1-of-3/y.npy",
		"x-1-of-99999999999999999999"} {
		if got, ok := format.ParseNumberedName(name); ok || got.Whole != name {
			t.Errorf("%q parses as %#v", name, got)
		}
	}
}

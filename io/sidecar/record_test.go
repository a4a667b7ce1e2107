package sidecar

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/io/npz"
)

// FuzzParseRecord checks that any text is either refused in one line, or is a record that survives being written again.
// FuzzAttach rarely gets this far, because most changes to a sidecar break its zip structure.
func FuzzParseRecord(f *testing.F) {
	seeds := []record{{Marker: &marker{Spares: 2, Plain: true}}}
	file, _ := formattest.Quantized()
	for _, t := range file.Tensors {
		if t.Quant != nil {
			seeds = append(seeds, record{Fingerprint: fingerprintOf(0xc0de), Quant: new(quantrecord.Of(t.Quant))})
		}
	}
	for _, seed := range seeds {
		seed.Version = version
		seed.Extension = ".npy"
		f.Add(encodeRecord(f, seed))
	}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parseRecord(npz.Comment(text))
		if err != nil {
			formattest.WantError(t, err, "")
			return
		}
		again, err := parseRecord(npz.Comment(encodeRecord(t, parsed)))
		if err != nil || !reflect.DeepEqual(again, parsed) {
			t.Errorf("%+v came back as %+v, %v", parsed, again, err)
		}
	})
}

func encodeRecord(t testing.TB, r record) string {
	t.Helper()
	text, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

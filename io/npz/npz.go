// Package npz reads and writes NumPy's .npz files: zip archives of .npy members.
package npz

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/io/zip"
	"github.com/tproc/tproc/tensor"
)

const memberExtension = ".npy"

// Format reads stored and deflated archives of any size. It stores, unless the compression is "deflate".
var Format = format.Format{Name: "npz", Extensions: []string{".npz"}, Indexed: true, Sniff: zip.Sniff, Read: read, Plan: plan}

// StartsWithArray reports whether the first member of a zip archive is named as an npy file.
func StartsWithArray(head []byte) bool {
	return strings.HasSuffix(zip.FirstName(head), memberExtension)
}

// Comment is an archive's comment, as a File's Native.
type Comment string

// FormatName names the format.
func (Comment) FormatName() string { return "npz" }

// note is what an npy header cannot say about a tensor. It is kept as the member's zip comment, which np.load ignores.
type note struct {
	Type  tensor.Type         `json:"tproc.dtype,omitzero"`
	Quant *quantrecord.Record `json:"tproc.quantization,omitempty"`
}

func noteOn(t *format.Tensor) (string, error) {
	var n note
	if isFloat8(t.Type) {
		n.Type = t.Type
	}
	if t.Quant != nil {
		n.Quant = new(quantrecord.Of(t.Quant))
	}
	if n == (note{}) {
		return "", nil
	}
	text, err := json.Marshal(n)
	return string(text), err
}

// parseNote gives the zero note for a comment that tproc did not write.
func parseNote(comment string) (n note, err error) {
	if strings.HasPrefix(comment, `{"tproc.`) {
		if err := json.Unmarshal([]byte(comment), &n); err != nil {
			return note{}, fmt.Errorf("the quantization record cannot be read: %w", format.ExplainJSON(err))
		}
	}
	return n, nil
}

func isFloat8(t tensor.Type) bool { return t.IsFloat() && t.Size() == 1 }

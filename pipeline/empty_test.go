package pipeline

import (
	"errors"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

func TestEmptyTensorsCostNothing(t *testing.T) {
	perIndex := func(axis int) []stages.Stage {
		return []stages.Stage{&stages.Quantize{To: tensor.Uint8, Blocking: stages.Blocking{Axis: &axis}}}
	}
	for _, test := range []struct {
		shape   tensor.Shape
		stages  []stages.Stage
		output  string
		split   int64
		refusal string
	}{
		{tensor.Shape{0, 768}, perIndex(1), "y.safetensors", 0, ""},
		{tensor.Shape{768, 0}, perIndex(0), "y.arrow", 100, ""},
		{tensor.Shape{0, 1 << 40}, []stages.Stage{inGroups(tensor.Int4, 32)}, "y.npz", 0, ""},
		{tensor.Shape{0, 1 << 40}, perIndex(1), "y.safetensors", 0, "1099511627776 scales"},
		{tensor.Shape{1 << 40, 0}, perIndex(0), "y.npy", 0, "1099511627776 scales"},
		{tensor.Shape{1 << 33, 0}, nil, "y.arrow", 0, "rows that hold no data"},
		{tensor.Shape{1 << 40, 0}, nil, "y.npy", 1 << 25, "rows that hold no data"},
	} {
		w := newWorkshop(t)
		w.put("x.npy", must.Get(npy.Header(tensor.Float32, test.shape)))
		p := w.pipeline("x.npy", test.output, test.stages...)
		p.Output.Split.Rows = test.split
		_, err := p.Run(t.Context(), Options{NoSync: true})
		if errors.Is(err, ErrInvalid) != (test.refusal != "") ||
			err != nil && (test.refusal == "" || !strings.Contains(err.Error(), test.refusal)) {
			t.Errorf("%v to %s: got %v, want %q", test.shape, test.output, err, test.refusal)
		}
	}
}

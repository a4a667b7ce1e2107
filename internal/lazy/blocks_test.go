package lazy

import (
	"bytes"
	"testing"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels/ggml"
	"github.com/tproc/tproc/tensor"
)

func TestValuesOfBlocksThatSpanRows(t *testing.T) {
	shape := tensor.Shape{8, 4, 3, 3}
	stored := &format.Tensor{Type: ggml.Q80, Shape: shape, Data: format.Data{Source: bytes.NewReader(make([]byte, 9*34))}}
	values, err := FromStored(stored, false).Values()
	if err != nil || !values.Shape().Equal(shape) {
		t.Fatalf("the values have the shape %v, %v", values.Shape(), err)
	}
}

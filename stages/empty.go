package stages

import (
	"fmt"

	"github.com/tproc/tproc/tensor"
)

// scaleCount is 0 for a tensor without parameters.
func (t *Tensor) scaleCount() int64 {
	if t.Quant == nil {
		return 0
	}
	return t.Quant.Scale.Shape().Count()
}

// checkEmptyScales refuses to make up a great many scales for a tensor without elements, which had some number before.
func (t *Tensor) checkEmptyScales(before int64) error {
	if t.Shape().Count() > 0 || t.scaleCount() <= max(before, tensor.MaxForEmpty) {
		return nil
	}
	return fmt.Errorf("shape %v has no elements and would get %d scales, past the limit of %d; use fewer scales, or leave the tensor out",
		t.Shape(), t.scaleCount(), tensor.MaxForEmpty)
}

package stages

import (
	"fmt"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/tensor"
)

// IrregularError reports a column that a stage cannot take, because it has a null or rows of different lengths.
// Its field Why, a string, says which row.
type IrregularError = lazy.IrregularError

// OverflowError reports a value that the target of a cast cannot hold.
type OverflowError struct {
	Value string
	Index tensor.Shape // in the tensor as the stage got it
	To    tensor.Type
}

func (e *OverflowError) Error() string {
	low, high := e.To.Range()
	limit := fmt.Sprintf("largest %g", high)
	if e.To.IsInteger() {
		least, most := integerRange(e.To)
		limit = fmt.Sprintf("%v to %v", least, most)
	} else if strings.HasPrefix(e.Value, "-") {
		limit = fmt.Sprintf("least %g", low)
	}
	return fmt.Sprintf("%s at %v does not fit %v (%s); cast with overflow: saturate to clamp", e.Value, e.Index, e.To, limit)
}

// integerRange is the exact range of an integer type. Type.Range rounds it to float64.
func integerRange(t tensor.Type) (least int64, most uint64) {
	switch t.Kind() {
	case tensor.KindInt:
		return -1 << (t.Bits() - 1), 1<<(t.Bits()-1) - 1
	case tensor.KindUint:
		return 0, 1<<t.Bits() - 1
	default:
		return 0, 1
	}
}

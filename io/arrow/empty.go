package arrow

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/tensor"
)

// A few bytes can declare trillions of values that hold no data. This file refuses work that would grow with their number.

// maxEmptyRows makes 1024 batches.
const maxEmptyRows = maxBatchRows << 10

// takesNoBytes reports a type such as null, or a fixed-size list of length 0. The children must be laid out.
func takesNoBytes(f *field) bool {
	switch t := f.storage.(type) {
	case *arrow.NullType:
		return true
	case *arrow.FixedSizeBinaryType:
		return t.ByteWidth == 0
	case *arrow.FixedSizeListType:
		return t.Len() == 0 || f.children[0].empty
	case *arrow.StructType:
		return !slices.ContainsFunc(f.children, func(child *field) bool { return !child.empty })
	}
	return false
}

// checkEmptyColumns comes before the batches are chosen.
func (p *tablePlan) checkEmptyColumns() {
	hasData := false
	for _, o := range p.outputs {
		hasData = hasData || !o.layout.empty
		if o.origin == nil || o.layout.empty || o.tensor.Bytes() > 0 {
			continue
		}
		// Each list takes an offset, as each of the input did.
		listsRead := innermostLists(append(tensor.Shape{p.riders.total()}, o.origin.shape...))
		if lists := innermostLists(o.tensor.Shape); lists > max(listsRead, tensor.MaxForEmpty) {
			failf("tensor %q of shape %v would be %d empty lists, past the limit of %d; write npy or safetensors",
				o.field.Name, o.tensor.Shape, lists, tensor.MaxForEmpty)
		}
	}
	if !hasData && p.rows > maxEmptyRows {
		failf("%d rows that hold no data are past the limit of %d for a table; write npy or safetensors", p.rows, maxEmptyRows)
	}
}

// innermostLists multiplies the extents before the first 0.
func innermostLists(shape tensor.Shape) int64 {
	if zero := slices.Index(shape, 0); zero >= 0 {
		return shape[:zero].Count()
	}
	return shape.Count()
}

// countEmpty comes before some values of an array are read one by one. The allowance covers a null column
// beside others that are compressed well.
func (t *tokenizer) countEmpty(a *array, count int64) {
	if !a.empty {
		return
	}
	t.emptyValues = addCounts(t.emptyValues, count)
	if t.emptyValues > 1<<24+t.part.size<<10 {
		failf("it has %d or more values that hold no data, too many to compare; leave the column out with tensors", t.emptyValues)
	}
}

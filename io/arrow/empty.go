package arrow

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// A few bytes can declare trillions of values that hold no data. This file refuses work that would grow with their number.

// maxEmptyRows is the most rows of an output that holds no data. They make 1024 batches.
const maxEmptyRows = maxBatchRows << 10

// takesNoBytes reports a type such as null, or a fixed-size list of length 0. It relies on the children's empty.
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

// checkEmptyColumns refuses an output that would take long to write although it holds no data.
func (p *tablePlan) checkEmptyColumns() error {
	hasData := false
	for i, o := range p.Outputs {
		hasData = hasData || !p.layouts[i].empty
		rowRead, wasColumn := o.RowRead()
		if !wasColumn || p.layouts[i].empty || o.Tensor.Bytes() > 0 || o.Tensor.Spans != nil {
			continue
		}
		// Each empty list takes an offset in the output. As many as the input had are always allowed.
		listsRead := tables.InnermostLists(append(tensor.Shape{p.others.TotalRows()}, rowRead...))
		if lists := tables.InnermostLists(o.Tensor.Shape); lists > max(listsRead, tensor.MaxForEmpty) {
			return fmt.Errorf("tensor %q of shape %v would be %d empty lists, past the limit of %d; write npy or safetensors",
				o.Field.Name, o.Tensor.Shape, lists, tensor.MaxForEmpty)
		}
	}
	if !hasData && p.Rows > maxEmptyRows {
		return fmt.Errorf("%d rows that hold no data are past the limit of %d for a table; write npy or safetensors",
			p.Rows, maxEmptyRows)
	}
	return nil
}

// countEmpty is called before count values of an array are visited one by one. It records an error if too many hold no data.
// The limit grows with the file, and leaves room for a null column beside others that compress well.
func (t *tokenizer) countEmpty(a *array, count int64) {
	if !a.empty {
		return
	}
	t.emptyValues += count
	if t.emptyValues > 1<<24+t.inputBytes<<10 {
		t.setErr(fmt.Errorf("it has %d or more values that hold no data, too many to compare; "+
			"leave the column out with tensors", t.emptyValues))
	}
}

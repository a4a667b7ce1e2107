package lazy

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// IrregularError reports a column that cannot be a tensor because it has a null or rows of different lengths.
type IrregularError struct{ Why string }

func (e *IrregularError) Error() string { return e.Why }

// NewIrregular gives a placeholder for a column with a null or rows of different lengths. The placeholder goes through
// the stages like any tensor, so that they take the same columns as in the other files of the dataset.
func NewIrregular(column format.Column, t tensor.Type, shape tensor.Shape) *Tensor {
	irregular := Placeholder(t, shape)
	irregular.Column = &column
	return irregular
}

// Irregular gives an *IrregularError for a tensor from NewIrregular, and nil for any other.
func (t *Tensor) Irregular() error {
	if t.Column == nil || t.Column.Irregular == "" {
		return nil
	}
	return &IrregularError{t.Column.Irregular}
}

// NamedOnly reports whether t is a coordinate, or a column such as an id, which a stage takes only by its exact name.
func (t *Tensor) NamedOnly() bool { return t.Coordinate || t.Column != nil && t.Column.NamedOnly }

// CopyOf names the column of which t is still some rows, as they are stored. It is empty once a stage has changed more.
func (t *Tensor) CopyOf() string {
	if t.asStored != t.Data || t.Quant != nil || t.Column.Parent != "" {
		return ""
	}
	return t.Column.Name
}

// keepStored records that t, after a change of its rows alone, is a copy of its column if it was one before.
func (t *Tensor) keepStored(before engine.Array) {
	if t.asStored == before {
		t.asStored = t.Data
	}
}

// ExpectPieces says that t will be written in pieces; see engine.InPieces.
func (t *Tensor) ExpectPieces() {
	whole := t.Data
	t.setData(engine.InPieces(whole))
	t.keepStored(whole)
}

// OtherColumn is a column that is not a tensor. Stages can only rename it and pick its rows.
type OtherColumn struct {
	Name   string // after the stages so far
	ReadAs string // in the input
}

// ParentOf gives the struct column that t is a member of. It is nil unless the whole struct is being read.
func (f *File) ParentOf(t *Tensor) *OtherColumn {
	if t.Column == nil || t.Column.Parent == "" {
		return nil
	}
	if f.otherColumns == nil {
		f.otherColumns = map[string]*OtherColumn{}
		for i := range slices.Backward(f.OtherColumns) {
			f.otherColumns[f.OtherColumns[i].ReadAs] = &f.OtherColumns[i]
		}
	}
	return f.otherColumns[t.Column.Parent]
}

// Remedy says how to make a tensor of an irregular column.
const Remedy = "use pad or reshape on ragged rows, drop_nulls on null ones, and nan_to_num on null floats inside them"

// CheckRegular refuses a column that is irregular even in the rows that the stages have left it.
func (t *Tensor) CheckRegular() error {
	if err := t.Mend(); err != nil {
		return err
	}
	if err := t.Irregular(); err != nil {
		return fmt.Errorf("%w; %s, or leave the column as it is with skip", err, Remedy)
	}
	return nil
}

// CheckChangeable refuses a column whose values could not be written after a change.
func (f *File) CheckChangeable(t *Tensor) error {
	if err := t.CheckRegular(); err != nil {
		return err
	}
	return f.CheckOutsideStruct(t)
}

// CheckOutsideStruct refuses a member of a struct that is to be copied whole.
func (f *File) CheckOutsideStruct(t *Tensor) error {
	if f.CopiesStructs && f.ParentOf(t) != nil {
		return InStructError(t.Column)
	}
	return nil
}

// InStructError refuses a change to a member of a struct that is to be copied whole.
func InStructError(c *format.Column) error {
	return fmt.Errorf("it lies in the struct column %q, which can only be copied whole; leave it as it is with skip, "+
		"or make it a column of its own by listing %q under tensors, which leaves the rest of %[1]q out", c.Parent, c.Name)
}

package stages

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// IrregularError reports a column that a null or a ragged row keeps from being a tensor.
type IrregularError struct{ Why string }

func (e *IrregularError) Error() string { return e.Why }

// NewIrregular gives the tensor for a column whose values make none. It has no elements. It goes through the stages
// all the same, so that they choose as they would in the other files of its dataset.
func NewIrregular(column format.Column, t tensor.Type, shape tensor.Shape) *Tensor {
	return &Tensor{Data: &outlined{typ: t, shape: shape}, Column: &column}
}

// Irregular gives an *IrregularError for a tensor from NewIrregular, and else nil.
func (t *Tensor) Irregular() error {
	if t.Column == nil || t.Column.Irregular == "" {
		return nil
	}
	return &IrregularError{t.Column.Irregular}
}

// NamedOnly reports a column, such as an id, that follows the rows, and that a stage takes only by its exact name.
func (t *Tensor) NamedOnly() bool { return t.Column != nil && t.Column.NamedOnly }

// OtherColumn is a column that is no tensor. Stages can only rename it, and pick its rows.
type OtherColumn struct{ Name, ReadAs string }

// ParentOf gives the struct that a tensor is a member of, if all of that is read.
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

// CheckChangeable refuses a column whose values could not be written after a change.
func (f *File) CheckChangeable(t *Tensor) error {
	if err := t.Irregular(); err != nil {
		return fmt.Errorf("%w; mend the data, or leave the column as it is with skip", err)
	}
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

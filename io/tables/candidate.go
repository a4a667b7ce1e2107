package tables

import (
	"context"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Candidate is a column, or a member of a struct, that is a tensor unless it has a null or a ragged row.
type Candidate struct {
	// Path leads from the column to the values. Each step is the index of a struct's field, or IntoList.
	Path []int
	// Why says why it is no tensor, once that is known. That is not an error: a table can still copy such a column.
	Why string

	*column
	role     format.Column
	required bool // it holds quantized codes or their parameters, so it must be a tensor
}

// Position is that of the column among all the columns of the file.
func (c *Candidate) Position() int { return c.position }

// Element is the type of the values.
func (c *Candidate) Element() tensor.Type { return c.element }

// Length gives the length of the lists at a depth, or -1 if the type does not fix it and no list has been checked.
func (c *Candidate) Length(depth int) int64 { return c.shape[depth] }

// CheckLength compares the length of a list in some row with that of the first list at its depth.
func (c *Candidate) CheckLength(depth int, length, row int64) (why string) {
	if c.shape[depth] < 0 {
		c.shape[depth] = length
	}
	if length != c.shape[depth] {
		return fmt.Sprintf("row %d has a list of length %d where %d is expected", row, length, c.shape[depth])
	}
	return ""
}

// NullIn is the Why of a null that lies inside depth levels of lists.
func NullIn(row int64, depth int) (why string) {
	if depth == 0 {
		return fmt.Sprintf("row %d is null", row)
	}
	return fmt.Sprintf("row %d holds a null", row)
}

// Tensor describes the column once all its rows have been checked. If they form a tensor, it asks data for their values.
func (c *Candidate) Tensor(rows int64, data func() format.Data) (*format.Tensor, error) {
	if c.Why != "" && c.required {
		return nil, fmt.Errorf("column %q is not a tensor: %s; fix the row, or leave the column out with tensors", c.name(), c.Why)
	}
	for axis, extent := range c.shape {
		c.shape[axis] = max(0, extent) // no list had this depth
	}
	stored := append(tensor.Shape{rows}, c.shape...)
	_, tooLarge := stored.Bytes(c.element)
	t := &format.Tensor{Name: c.name(), Type: c.element, Native: c.column, Column: new(c.role)}
	t.Shape = append(tensor.Shape{rows}, Permuted(c.shape, c.permutation)...)
	if c.Why != "" {
		t.Column.Irregular = c.Why
		if tooLarge != nil {
			clear(t.Shape[1:]) // these are only the first row's extents
		}
		return t, nil
	}
	if tooLarge != nil {
		return nil, fmt.Errorf("column %q: %w", c.name(), tooLarge)
	}
	t.Data = data()
	if !slices.IsSorted(c.permutation) {
		strides := stored.Strides(c.element.Size())
		t.Data.Strides = append(strides[:1:1], Permuted(strides[1:], c.permutation)...)
	}
	return t, nil
}

// RaggedSource is a table whose irregular columns can be read.
type RaggedSource interface {
	format.TableSource
	// ReadRagged implements format.Column.Ragged. Its candidate has seen no row.
	ReadRagged(ctx context.Context, c *Candidate) (*format.Ragged, error)
	// KeptScratch gives scratch space that is closed with the file.
	KeptScratch() store.Scratch
}

// OfferRagged lets the values of t, which is from c.Tensor, be read if its rows are irregular.
func (c *Candidate) OfferRagged(t *format.Tensor, source RaggedSource) {
	if t.Column.Irregular == "" || t.Column.Parent == t.Column.Name {
		return
	}
	t.Column.Ragged = func(ctx context.Context) (*format.Ragged, error) { return source.ReadRagged(ctx, c.fresh()) }
	if c.element.IsFloat() && len(c.declared) > 0 {
		t.Column.RaggedWithNaN = func(ctx context.Context) (*format.Ragged, error) { return c.fresh().readNullsAsNaN(ctx, source) }
	}
}

// fresh gives a candidate for the same column that has seen no row.
func (c *Candidate) fresh() *Candidate {
	fresh := *c
	fresh.Why = ""
	fresh.column = new(*c.column)
	fresh.shape = c.declared.Clone()
	return &fresh
}

// FixedLength is the number of items in each row, if the type fixes it.
func (c *Candidate) FixedLength() int64 {
	if len(c.declared) == 0 {
		return 1
	}
	return c.declared[0]
}

// ItemValues counts the values in one item of a row, once a row with an item has been checked.
func (c *Candidate) ItemValues() int64 {
	values := int64(1)
	for _, extent := range c.shape[min(1, len(c.shape)):] {
		values *= max(0, extent)
	}
	return values
}

// Items describes count items of a ragged column, whose values lie in data in the order in which they are stored.
func (c *Candidate) Items(count int64, data format.Data) (*format.Tensor, error) {
	if len(c.permutation) > 0 && c.permutation[0] != 0 {
		return nil, fmt.Errorf("its permutation %v moves the first axis of a row: %w", c.permutation, format.ErrTooIrregular)
	}
	stored := tensor.Shape{count}
	for _, extent := range c.shape[min(1, len(c.shape)):] {
		stored = append(stored, max(0, extent))
	}
	if _, err := stored.Bytes(c.element); err != nil {
		return nil, err
	}
	if !slices.IsSorted(c.permutation) {
		data.Strides = Permuted(stored.Strides(c.element.Size()), c.permutation)
	}
	return &format.Tensor{Name: c.name(), Type: c.element, Shape: Permuted(stored, c.permutation), Data: data}, nil
}

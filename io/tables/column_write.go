package tables

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

// anyLength stands for the first extent of rows that differ in length.
const anyLength = -1

// outputRow gives the shape of a row of t, which was read as the column c.
func (c *column) outputRow(t *format.Tensor) tensor.Shape {
	switch {
	case t.Spans == nil || len(c.declared) == 0 && len(t.Shape) == 1:
		return t.Shape[1:]
	case t.Spans.Uneven || len(c.declared) == 0:
		return append(tensor.Shape{anyLength}, t.Shape[1:]...)
	}
	return append(Permuted(c.declared, c.permutation)[:1:1], t.Shape[1:]...)
}

// outputField gives the field that holds t. It resembles the column c as closely as t's shape and type allow.
func (c *column) outputField(name string, t *format.Tensor) (arrow.Field, error) {
	row := c.outputRow(t)
	style := c.outputStyle(row, t.Type)
	extents := row // one for each level of lists
	if style == fixedShapeTensor {
		extents = tensor.Shape{row.Count()}
	}
	levels := c.outputLevels(len(extents) + 1)
	f := withElement(levels[len(extents)], t.Type)
	for depth := len(extents) - 1; depth >= 0; depth-- {
		kind := arrow.FIXED_SIZE_LIST
		if lists := len(c.levels) - 1; lists > 0 {
			kind = StorageOf(c.levels[min(depth, lists-1)].Type).ID()
		}
		if kind == arrow.FIXED_SIZE_LIST && extents[depth] == anyLength {
			kind = arrow.LIST
		}
		narrowOffsets := kind == arrow.LIST || kind == arrow.LIST_VIEW
		if kind == arrow.FIXED_SIZE_LIST && extents[depth] > math.MaxInt32 || narrowOffsets && row[:depth+1].Count() > math.MaxInt32 {
			return f, fmt.Errorf("tensor %q has %d elements in a row, past a column's limit of %d; reshape it or write arrow-tensor",
				name, row.Count(), math.MaxInt32)
		}
		levels[depth].Type = ListOf(kind, extents[depth], f)
		f = levels[depth]
	}
	f.Name = name
	f.Nullable = f.Nullable || t.Spans != nil && t.Spans.HasNulls
	switch style {
	case fixedShapeTensor:
		metadata := tensorMetadata{Shape: row}
		if len(c.names) == len(row) {
			metadata.Names = c.names
		}
		if ArrowType(t.Type) == nil {
			f = WithKey(f, elementKey, t.Type.String())
		}
		text, err := json.Marshal(metadata)
		return WithExtension(f, tensorExtension, string(text)), err
	case datasetsArray:
		return WithExtension(f, fmt.Sprintf(arrayExtension, len(row)), fmt.Sprintf("[%s, %q]", c.arrayShape(row), t.Type)), nil
	}
	return f, nil
}

// outputStyle gives the column's style if that can hold such rows, or else nestedLists, which can hold anything.
func (c *column) outputStyle(row tensor.Shape, element tensor.Type) style {
	switch rank := len(row); {
	case rank == 0 && len(c.shape) > 0,
		c.style == datasetsArray && (rank < 2 || rank > 5 || ArrowType(element) == nil),
		c.style == fixedShapeTensor && rank > 0 && row[0] == anyLength:
		return nestedLists
	}
	return c.style
}

// outputLevels gives the fields of a column and its nested items, without their types.
// The items keep their names and metadata if the column is nested as deeply as before.
func (c *column) outputLevels(count int) []arrow.Field {
	levels := make([]arrow.Field, count)
	for depth := range levels {
		levels[depth] = arrow.Field{Name: "item", Nullable: true}
		if depth == 0 || count == len(c.levels) {
			levels[depth] = c.levels[depth]
			levels[depth].Metadata = WithoutKeys(c.levels[depth].Metadata,
				ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName, elementKey, quantrecord.Key, scaleKey, zeroPointKey)
		}
	}
	return levels
}

// arrayShape spells the shape of a datasets array as JSON.
func (c *column) arrayShape(row tensor.Shape) string {
	_, rest, _ := strings.Cut(row.String(), ",")
	if c.anyLength || row[0] == anyLength {
		return "[null," + rest
	}
	return row.String()
}

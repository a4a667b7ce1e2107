package arrow

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

const (
	tensorExtension = "arrow.fixed_shape_tensor"
	arrayExtension  = "datasets.features.features.Array%dDExtensionType"
)

// style is how a column spells the axes of a row.
type style int

const (
	fixedShapeTensor style = iota
	nestedLists            // one list an axis; none for a primitive column
	datasetsArray          // nested lists under Hugging Face's Array2D to Array5D
)

// column is a Tensor's Native: how the file stored it.
type column struct {
	position int
	style    style
	levels   []arrow.Field // the column's own field, then that of each list's items
	element  tensor.Type
	foreign  bool // it has an extension type that tproc does not know

	shape       tensor.Shape // of a row, as stored; -1 where only the data tells
	permutation []int
	names       []string // of a row's logical axes
	anyLength   bool     // a datasets array whose first extent is declared as null
}

func (*column) FormatName() string { return formatName }

func (c *column) MoveAxes(from []int) format.Native {
	moved := *c
	if moved.names = nil; len(from) == len(c.names)+1 && from[0] == 0 {
		moved.names = permuted(append([]string{""}, c.names...), from)[1:]
	}
	return &moved
}

type tensorMetadata struct {
	Shape       tensor.Shape `json:"shape"`
	Names       []string     `json:"dim_names,omitempty"`
	Permutation []int        `json:"permutation,omitempty"`
}

// describeColumn gives nil for a column whose type cannot be a tensor's.
func describeColumn(f arrow.Field, position int) *column {
	c := &column{position: position, style: nestedLists, levels: []arrow.Field{f}, shape: tensor.Shape{}}
	for isList(storageOf(f.Type)) {
		if name, _ := extensionOf(f); name != "" && len(c.shape) > 0 {
			c.foreign = true
		}
		extent := int64(-1)
		if fixed, ok := storageOf(f.Type).(*arrow.FixedSizeListType); ok {
			extent = int64(fixed.Len())
		}
		f = storageOf(f.Type).(arrow.ListLikeType).ElemField()
		c.levels, c.shape = append(c.levels, f), append(c.shape, extent)
	}
	element, known := elementOf(withNamedElement(f, c.levels[0]))
	if element.IsZero() || len(c.shape) >= tensor.MaxRank {
		return nil
	}
	c.element, c.foreign = element, c.foreign || !known
	switch name, metadata := extensionOf(c.levels[0]); {
	case name == "" || len(c.shape) == 0:
	case name == tensorExtension:
		c.parseTensorMetadata(metadata)
	case name == fmt.Sprintf(arrayExtension, len(c.shape)):
		c.parseArrayMetadata(metadata)
	default:
		c.foreign = true
	}
	return c
}

func isList(t arrow.DataType) bool {
	return t.ID() == arrow.FIXED_SIZE_LIST || t.ID() == arrow.LIST || t.ID() == arrow.LARGE_LIST || isListView(t)
}

func isListView(t arrow.DataType) bool {
	return t.ID() == arrow.LIST_VIEW || t.ID() == arrow.LARGE_LIST_VIEW
}

// listOf gives a list type of some kind. Only a fixed-size list has a length.
func listOf(kind arrow.Type, length int64, items arrow.Field) arrow.DataType {
	switch kind {
	case arrow.LIST:
		return arrow.ListOfField(items)
	case arrow.LARGE_LIST:
		return arrow.LargeListOfField(items)
	case arrow.LIST_VIEW:
		return arrow.ListViewOfField(items)
	case arrow.LARGE_LIST_VIEW:
		return arrow.LargeListViewOfField(items)
	}
	return arrow.FixedSizeListOfField(int32(length), items)
}

func (c *column) name() string { return c.levels[0].Name }

func (c *column) parseTensorMetadata(text string) {
	var metadata tensorMetadata
	decoded := decodeFieldJSON(text, &metadata)
	_, err := metadata.Shape.Bytes(c.element)
	rank := len(metadata.Shape)
	ok := decoded && err == nil && len(c.shape) == 1 && metadata.Shape.Count() == c.shape[0] &&
		(len(metadata.Permutation) == 0 || len(metadata.Permutation) == rank)
	for axis := range metadata.Permutation {
		ok = ok && slices.Contains(metadata.Permutation, axis)
	}
	if !ok {
		damaged("column %q has the tensor metadata %.200q, which does not describe it", c.name(), text)
	}
	c.style, c.shape, c.permutation = fixedShapeTensor, metadata.Shape, metadata.Permutation
	if len(metadata.Names) == rank {
		c.names = permuted(metadata.Names, c.permutation)
	}
}

func (c *column) parseArrayMetadata(text string) {
	var extents []*int64
	var typeName string
	if !decodeFieldJSON(text, &[]any{&extents, &typeName}) || len(extents) != len(c.shape) {
		damaged("column %q has the array metadata %.200q, which does not describe it", c.name(), text)
	}
	c.style, c.anyLength = datasetsArray, extents[0] == nil
	for axis, extent := range extents {
		if extent != nil && c.shape[axis] < 0 {
			c.shape[axis] = *extent
		}
	}
}

// permuted puts what describes the stored axes in logical order.
func permuted[S ~[]E, E any](stored S, permutation []int) S {
	logical := slices.Clone(stored)
	for axis := range min(len(stored), len(permutation)) {
		logical[axis] = stored[permutation[axis]]
	}
	return logical
}

// outputField gives the field that holds t, as like the column that t came from as t's shape allows.
func (c *column) outputField(name string, t *format.Tensor) arrow.Field {
	row := t.Shape[1:]
	extents, style := row, c.style
	if len(row) == 0 && len(c.shape) > 0 || style == datasetsArray && (len(row) < 2 || len(row) > 5 || arrowType(t.Type) == nil) {
		style = nestedLists
	}
	if style == fixedShapeTensor {
		extents = tensor.Shape{row.Count()}
	}
	levels := make([]arrow.Field, len(extents)+1)
	for depth := range levels {
		levels[depth] = arrow.Field{Name: "item", Nullable: true}
		if depth == 0 || depth < len(c.levels) && len(levels) == len(c.levels) {
			levels[depth] = c.levels[depth]
			levels[depth].Metadata = withoutKeys(c.levels[depth].Metadata,
				ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName, elementKey, quantrecord.Key, scaleKey, zeroPointKey)
		}
	}
	f := withElement(levels[len(extents)], t.Type)
	for depth := len(extents) - 1; depth >= 0; depth-- {
		kind := arrow.FIXED_SIZE_LIST
		if lists := len(c.levels) - 1; lists > 0 {
			kind = storageOf(c.levels[min(depth, lists-1)].Type).ID()
		}
		narrow := kind == arrow.LIST || kind == arrow.LIST_VIEW
		if kind == arrow.FIXED_SIZE_LIST && extents[depth] > math.MaxInt32 || narrow && row[:depth+1].Count() > math.MaxInt32 {
			failf("tensor %q has %d elements in a row, past Arrow's limit of %d; reshape it or write arrow-tensor", name, row.Count(), math.MaxInt32)
		}
		levels[depth].Type = listOf(kind, extents[depth], f)
		f = levels[depth]
	}
	f.Name = name
	switch style {
	case fixedShapeTensor:
		metadata := tensorMetadata{Shape: row}
		if len(c.names) == len(row) {
			metadata.Names = c.names
		}
		if arrowType(t.Type) == nil {
			f = withKey(f, elementKey, t.Type.String())
		}
		return withExtension(f, tensorExtension, string(marshal(metadata)))
	case datasetsArray:
		return withExtension(f, fmt.Sprintf(arrayExtension, len(row)), fmt.Sprintf("[%s, %q]", c.arrayShape(row), t.Type))
	}
	return f
}

// arrayShape spells the shape of a datasets array as JSON.
func (c *column) arrayShape(row tensor.Shape) string {
	if _, rest, _ := strings.Cut(row.String(), ","); c.anyLength {
		return "[null," + rest
	}
	return row.String()
}

func withExtension(f arrow.Field, name, metadata string) arrow.Field {
	return withKey(withKey(f, ipc.ExtensionTypeKeyName, name), ipc.ExtensionMetadataKeyName, metadata)
}

func withKey(f arrow.Field, key, value string) arrow.Field {
	f.Metadata = arrow.NewMetadata(append(slices.Clone(f.Metadata.Keys()), key), append(slices.Clone(f.Metadata.Values()), value))
	return f
}

func withoutKeys(metadata arrow.Metadata, drop ...string) arrow.Metadata {
	var keys, values []string
	for i, key := range metadata.Keys() {
		if !slices.Contains(drop, key) {
			keys, values = append(keys, key), append(values, metadata.Values()[i])
		}
	}
	return arrow.NewMetadata(keys, values)
}

package tables

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	tensorExtension = "arrow.fixed_shape_tensor"
	arrayExtension  = "datasets.features.features.Array%dDExtensionType"
)

// style is how a column's type describes the shape of a row.
type style int

const (
	fixedShapeTensor style = iota // one flat list, with the shape in the extension's metadata
	nestedLists                   // one list for each axis; none for a column of one number a row
	datasetsArray                 // nested lists under Hugging Face's Array2D to Array5D
)

// column says how a file stored a tensor. It is the tensor's format.Native, so that a writer can store it in the same way.
type column struct {
	position int
	style    style
	levels   []arrow.Field // the column's own field, then that of each list's items
	element  tensor.Type

	unknownExtension bool // it has an extension type that may give the numbers another meaning

	shape       tensor.Shape // of a row, as stored; -1 for an extent that only the data tells
	declared    tensor.Shape // shape, before the data has told anything
	permutation []int        // the stored axis of each logical axis of a row
	names       []string     // of a row's logical axes
	anyLength   bool         // it is a datasets array whose first extent is declared as null
}

func (*column) FormatName() string { return "table" }

// MoveAxes keeps the names of a row's axes through a transpose, unless that moves the axis of the rows.
func (c *column) MoveAxes(from []int) format.Native {
	moved := *c
	moved.names = nil
	if len(from) == len(c.names)+1 && from[0] == 0 {
		moved.names = Permuted(append([]string{""}, c.names...), from)[1:]
	}
	return &moved
}

// tensorMetadata is the JSON of the extension arrow.fixed_shape_tensor.
type tensorMetadata struct {
	Shape       tensor.Shape `json:"shape"`
	Names       []string     `json:"dim_names,omitempty"`
	Permutation []int        `json:"permutation,omitempty"`
}

// describeColumn gives nil, and no error, for a column whose type cannot hold a tensor.
func describeColumn(f arrow.Field, position int) (*column, error) {
	c := &column{position: position, style: nestedLists, levels: []arrow.Field{f}, shape: tensor.Shape{}}
	for IsList(StorageOf(f.Type)) {
		if name, _ := ExtensionOf(f); name != "" && len(c.shape) > 0 {
			c.unknownExtension = true
		}
		extent := int64(-1)
		if fixed, ok := StorageOf(f.Type).(*arrow.FixedSizeListType); ok {
			extent = int64(fixed.Len())
		}
		f = StorageOf(f.Type).(arrow.ListLikeType).ElemField()
		c.levels = append(c.levels, f)
		c.shape = append(c.shape, extent)
	}
	element, known := ElementOf(f, c.levels[0])
	if element.IsZero() || len(c.shape) >= tensor.MaxRank {
		return nil, nil
	}
	c.element = element
	c.unknownExtension = c.unknownExtension || !known
	switch name, metadata := ExtensionOf(c.levels[0]); {
	case name == "" || len(c.shape) == 0:
	case name == tensorExtension:
		return c, c.parseTensorMetadata(metadata)
	case name == fmt.Sprintf(arrayExtension, len(c.shape)):
		return c, c.parseArrayMetadata(metadata)
	default:
		c.unknownExtension = true
	}
	return c, nil
}

func IsList(t arrow.DataType) bool {
	return t.ID() == arrow.FIXED_SIZE_LIST || t.ID() == arrow.LIST || t.ID() == arrow.LARGE_LIST || IsListView(t)
}

func IsListView(t arrow.DataType) bool {
	return t.ID() == arrow.LIST_VIEW || t.ID() == arrow.LARGE_LIST_VIEW
}

// ListOf gives a list type of some kind. Only a fixed-size list has a length.
func ListOf(kind arrow.Type, length int64, items arrow.Field) arrow.DataType {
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

func (c *column) parseTensorMetadata(text string) error {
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
		return Damaged("column %q has the tensor metadata %.200q, which does not describe it", c.name(), text)
	}
	c.style = fixedShapeTensor
	c.shape = metadata.Shape
	c.permutation = metadata.Permutation
	if len(metadata.Names) == rank {
		c.names = Permuted(metadata.Names, c.permutation)
	}
	return nil
}

// parseArrayMetadata reads the metadata of a datasets array, such as [[null, 3], "float32"].
func (c *column) parseArrayMetadata(text string) error {
	var extents []*int64
	var typeName string
	if !decodeFieldJSON(text, &[]any{&extents, &typeName}) || len(extents) != len(c.shape) {
		return Damaged("column %q has the array metadata %.200q, which does not describe it", c.name(), text)
	}
	c.style = datasetsArray
	c.anyLength = extents[0] == nil
	for axis, extent := range extents {
		if extent != nil && c.shape[axis] < 0 {
			c.shape[axis] = *extent
		}
	}
	return nil
}

// Permuted reorders a list with one entry for each stored axis, such as a shape, into the order of the logical axes.
func Permuted[S ~[]E, E any](stored S, permutation []int) S {
	logical := slices.Clone(stored)
	for axis := range min(len(stored), len(permutation)) {
		logical[axis] = stored[permutation[axis]]
	}
	return logical
}

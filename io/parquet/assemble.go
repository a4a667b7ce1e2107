package parquet

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/tables"
)

// assembler makes Arrow arrays out of the levels and values of leaves.
type assembler struct {
	leaves []leafRows // those that are not yet used, in the order of the schema
}

// slots is what the levels say about the array of a node.
type slots struct {
	defined []bool  // for each slot
	offsets []int64 // for a list, where each slot's items start, and then where the last one's end
	nulls   int
}

// slotsOf goes by any one leaf below the node.
func slotsOf(n *node, rows *leafRows) (s slots) {
	if n.leaf != nil && rows.count == len(rows.defs) {
		return slots{defined: slices.Repeat([]bool{true}, rows.count)}
	}
	items := int64(0)
	at := n.levels
	for i, def := range rows.defs {
		rep := rows.reps[i]
		if rep <= at.rep && def >= at.slot {
			s.defined = append(s.defined, def >= at.def)
			if def < at.def {
				s.nulls++
			}
			if n.isList {
				s.offsets = append(s.offsets, items)
			}
		}
		if rep <= at.rep+1 && def > at.def {
			items++
		}
	}
	s.offsets = append(s.offsets, items)
	return s
}

// data makes the node's array out of its buffers, but for the validity bitmap, and its children.
// Below a null, a field that may not be null has slots too. They count as valid.
func (s slots) data(n *node, children []arrow.ArrayData, buffers ...[]byte) *array.Data {
	all := []*memory.Buffer{nil}
	nulls := 0
	if s.nulls > 0 && (n.field.Nullable || n.field.Type.ID() == arrow.DICTIONARY) {
		all[0] = memory.NewBufferBytes(packBits(len(s.defined), func(i int) bool { return s.defined[i] }))
		nulls = s.nulls
	}
	for _, buffer := range buffers {
		all = append(all, memory.NewBufferBytes(buffer))
	}
	return array.NewData(n.field.Type, len(s.defined), all, children, nulls, 0)
}

func packBits(count int, isSet func(i int) bool) []byte {
	bits := make([]byte, (count+7)/8)
	for i := range count {
		if isSet(i) {
			bitutil.SetBit(bits, i)
		}
	}
	return bits
}

// build uses up the leaves below a node.
func (a *assembler) build(n *node) (arrow.ArrayData, error) {
	rows := &a.leaves[0]
	s := slotsOf(n, rows)
	if n.leaf != nil {
		a.leaves = a.leaves[1:]
		return buildLeaf(n.leaf, s, rows)
	}
	childLength := len(s.defined)
	if n.isList {
		childLength = int(s.offsets[len(s.defined)])
	}
	children := make([]arrow.ArrayData, len(n.children))
	for i, child := range n.children {
		var err error
		if children[i], err = a.build(child); err != nil {
			return nil, err
		}
		if children[i].Len() != childLength {
			return nil, errBadLevel
		}
	}
	switch n.field.Type.ID() {
	case arrow.STRUCT:
		return s.data(n, children), nil
	case arrow.FIXED_SIZE_LIST:
		items, err := s.fixedSizeItems(n, children[0])
		if err != nil {
			return nil, err
		}
		return s.data(n, []arrow.ArrayData{items}), nil
	case arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW:
		sizes := make([]int64, len(s.defined))
		for i := range sizes {
			sizes[i] = s.offsets[i+1] - s.offsets[i]
		}
		return s.data(n, children, offsetBuffer(n.field.Type, s.offsets[:len(sizes)]), offsetBuffer(n.field.Type, sizes)), nil
	}
	return s.data(n, children, offsetBuffer(n.field.Type, s.offsets)), nil
}

// offsetBuffer encodes offsets in the width that a type has for them.
func offsetBuffer(t arrow.DataType, offsets []int64) []byte {
	width := int64(t.Layout().Buffers[1].ByteWidth)
	buffer := make([]byte, 0, int64(len(offsets))*width)
	for _, offset := range offsets {
		buffer = integers.Append(buffer, offset, width)
	}
	return buffer
}

// fixedSizeItems checks the lengths of fixed-size lists, and adds the items that Arrow wants even for a null.
func (s slots) fixedSizeItems(n *node, items arrow.ArrayData) (arrow.ArrayData, error) {
	length := n.fixedLength()
	for i, defined := range s.defined {
		if found := s.offsets[i+1] - s.offsets[i]; defined && found != length {
			return nil, tables.Damaged("a list has length %d, and the file's Arrow schema says %d", found, length)
		}
	}
	if s.nulls == 0 {
		return items, nil
	}
	var parts []arrow.Array
	all := array.MakeFromData(items)
	filler := array.MakeArrayOfNull(memory.DefaultAllocator, items.DataType(), int(length))
	for i, defined := range s.defined {
		if defined {
			parts = append(parts, array.NewSlice(all, s.offsets[i], s.offsets[i+1]))
		} else {
			parts = append(parts, filler)
		}
	}
	filled, err := array.Concatenate(parts, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	return filled.Data(), nil
}

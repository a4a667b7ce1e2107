package parquet

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	pq "github.com/parquet-go/parquet-go/format"
)

// shredder turns Arrow arrays into the levels and values of one leaf, which Parquet calls shredding.
type shredder struct {
	leaf  *leaf
	path  []*node // from the column to the leaf
	steps []int   // which child of each node is the next

	arrays []arrow.Array // of the nodes on the path, in the current batch
	levels levelWriter
	values []byte
	// appendValues is for the leaf's current array.
	appendValues valueAppender
	// indexes is in use if the chunk has a dictionary, which then is that of the Arrow array.
	indexes *hybridWriter
	err     error
}

// shreddersOf gives a shredder for each leaf below a node, to which some steps lead.
func shreddersOf(n *node, path []*node, steps []int) (shredders []*shredder) {
	path = append(slices.Clip(path), n)
	if n.leaf != nil {
		return []*shredder{{leaf: n.leaf, path: path, steps: steps, levels: newLevelWriter(n.leaf)}}
	}
	for i, child := range n.children {
		shredders = append(shredders, shreddersOf(child, path, append(slices.Clip(steps), i))...)
	}
	return shredders
}

func storageArray(a arrow.Array) arrow.Array {
	if extension, ok := a.(array.ExtensionArray); ok {
		return extension.Storage()
	}
	return a
}

// setBatch finds the arrays on the path.
func (s *shredder) setBatch(column arrow.Array) {
	s.arrays = append(s.arrays[:0], storageArray(column))
	for depth, step := range s.steps {
		switch a := s.arrays[depth].(type) {
		case array.ListLike:
			s.arrays = append(s.arrays, storageArray(a.ListValues()))
		case *array.Struct:
			s.arrays = append(s.arrays, storageArray(a.Field(step)))
		}
	}
	s.appendValues = appenderFor(s.arrays[len(s.steps)], s.leaf)
}

// dictionaryPage fills a page with the dictionary of the current batch, if it has one that is worth keeping,
// and reports whether it does. From such a page pyarrow restores categories in their order, unused ones too.
func (s *shredder) dictionaryPage(p *pageContent) bool {
	const largest = 1 << 20 // every row group repeats it
	encoded, ok := s.arrays[len(s.steps)].(*array.Dictionary)
	if !ok || s.leaf.physical != pq.ByteArray {
		return false
	}
	categories := storageArray(encoded.Dictionary())
	isOrdered := encoded.DataType().(*arrow.DictionaryType).Ordered
	if categories.NullN() > 0 || !isOrdered && categories.Len() > largest/4 {
		return false
	}
	p.body, s.err = appenderFor(categories, s.leaf)(p.body, 0, categories.Len())
	if !isOrdered && len(p.body) > largest {
		return false
	}
	p.kind, p.entries = pq.DictionaryPage, categories.Len()
	s.indexes = &hybridWriter{width: max(1, bits.Len(uint(categories.Len())))}
	s.values = nil
	return true
}

// addRows adds the rows [start, end) of the current batch.
func (s *shredder) addRows(start, end int) error {
	s.addSlots(0, start, end, 0, 0)
	return s.err
}

var errNullInRequired = errors.New("it holds a null, and its schema says that it has none")

// addSlots adds the slots [start, end) of the array at a depth. The first has its own repetition level, and the others have rest.
func (s *shredder) addSlots(depth, start, end int, first, rest uint8) {
	n, a := s.path[depth], s.arrays[depth]
	if n.leaf != nil && !mayHoldNulls(a) && start < end {
		s.levels.add(first, n.def, 1)
		s.levels.add(rest, n.def, end-start-1)
		s.addValues(start, end)
		return
	}
	for i, rep := start, first; i < end && s.err == nil; i, rep = i+1, rest {
		switch {
		case isNull(a, i) && !n.field.Nullable:
			s.err = errNullInRequired
		case isNull(a, i):
			n.wroteNull = true
			s.levels.add(rep, n.def-1, 1)
		case n.leaf != nil:
			s.levels.add(rep, n.def, 1)
			s.addValues(i, i+1)
		case !n.isList:
			s.addSlots(depth+1, i, i+1, rep, rep)
		default:
			from, to := a.(array.ListLike).ValueOffsets(i)
			if from == to {
				s.levels.add(rep, n.def, 1)
			}
			s.addSlots(depth+1, int(from), int(to), rep, n.rep+1)
		}
	}
}

func mayHoldNulls(a arrow.Array) bool {
	encoded, ok := a.(*array.Dictionary)
	return a.NullN() > 0 || a.DataType().ID() == arrow.NULL || ok && mayHoldNulls(encoded.Dictionary())
}

// isNull also sees the nulls that no bitmap of the array's own shows.
func isNull(a arrow.Array, i int) bool {
	switch a := a.(type) {
	case *array.Null:
		return true
	case *array.Dictionary:
		return a.IsNull(i) || isNull(a.Dictionary(), a.GetValueIndex(i))
	}
	return a.IsNull(i)
}

func (s *shredder) addValues(start, end int) {
	if s.indexes == nil {
		var err error
		s.values, err = s.appendValues(s.values, start, end)
		s.err = cmp.Or(s.err, err)
		return
	}
	encoded := s.arrays[len(s.steps)].(*array.Dictionary)
	for i := start; i < end; i++ {
		s.indexes.add(int32(encoded.GetValueIndex(i)), 1)
	}
}

// finishPage moves all that has been added into a page.
func (s *shredder) finishPage(p *pageContent) {
	s.levels.finish(p)
	switch {
	case s.indexes != nil:
		p.encoding = pq.RLEDictionary
		p.body = append(append(p.body, byte(s.indexes.width)), s.indexes.finish()...)
	case s.leaf.physical == pq.Boolean:
		p.body = appendBits(p.body, s.values)
	default:
		p.body = append(p.body, s.values...)
	}
	s.values = s.values[:0]
}

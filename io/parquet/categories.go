package parquet

import (
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/internal/integers"
)

// categories is the one Arrow dictionary of a leaf that had one in Arrow, such as a pandas categorical.
// Each chunk has its own dictionary, and may have values besides. This has them all, in the order in which they first come.
type categories struct {
	indexes map[string]int64
	values  values
	array   arrow.ArrayData
}

func (f *file) readCategories(l *leaf) (*categories, error) {
	c := &categories{indexes: map[string]int64{}, values: values{limit: math.MaxInt32}}
	var z inflater
	reader := &leafReader{file: f, leaf: l, inMemory: min(smallPage, f.options.Memory/8)}
	defer reader.close()
	for i := range f.groups {
		if err := c.addChunk(&z, reader, &f.groups[i]); err != nil {
			return nil, err
		}
	}
	t := l.field.Type.(*arrow.DictionaryType)
	bits := t.IndexType.(arrow.FixedWidthDataType).BitWidth()
	if arrow.IsSignedInteger(t.IndexType.ID()) {
		bits--
	}
	if bits < 32 && len(c.indexes) > 1<<bits {
		return nil, fmt.Errorf("its row groups have %d categories in all, which its indexes of type %v cannot count", len(c.indexes), t.IndexType)
	}
	all := slots{defined: slices.Repeat([]bool{true}, len(c.indexes))}
	c.array = all.data(&node{field: arrow.Field{Type: t.ValueType}}, nil, arrayBuffers(t.ValueType, all, &c.values)...)
	return c, nil
}

func (c *categories) addChunk(z *inflater, reader *leafReader, g *rowGroup) error {
	f, l := reader.file, reader.leaf
	limit := f.largestValue()
	hasDictionary, hasOthers := false, false
	for pages := f.walkPages(l, g); pages.left > 0; {
		p, err := pages.next()
		if err != nil {
			return err
		}
		hasDictionary = hasDictionary || p.kind == pq.DictionaryPage
		hasOthers = hasOthers || p.kind != pq.DictionaryPage && !p.usesDictionary()
	}
	if hasDictionary {
		if err := reader.dictionary.load(z, f, l, g, reader.inMemory); err != nil {
			return err
		}
		one := values{limit: limit, discards: true}
		for index := range int32(reader.dictionary.count) {
			if err := reader.dictionary.append(&one, index); err != nil {
				return err
			}
			if err := c.add(f, one.data); err != nil {
				return err
			}
		}
	}
	for row := g.first; hasOthers && row < g.end(); row += 64 {
		rows := leafRows{values: values{limit: limit}}
		if err := reader.seek(z, g, row); err != nil {
			return err
		}
		err := reader.read(z, min(64, g.end()-row), &rows)
		for i := 0; err == nil && i < rows.count; i++ {
			err = c.add(f, rows.values.at(i, 0))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *categories) add(f *file, value []byte) error {
	const entryCost = 80
	if _, known := c.indexes[string(value)]; known {
		return nil
	}
	if err := f.spend(entryCost+3*int64(len(value)), "its list of categories"); err != nil {
		return err
	}
	c.indexes[string(value)] = int64(len(c.indexes))
	added, err := c.values.growArray(len(value))
	copy(added, value)
	return err
}

// buildIndexes makes the array of a leaf that has categories.
func buildIndexes(l *leaf, s slots, v *values) (arrow.ArrayData, error) {
	c, err := l.categories()
	if err != nil {
		return nil, err
	}
	width := int64(byteWidth(l.field.Type.(*arrow.DictionaryType).IndexType))
	var indexes []byte
	next := 0
	for _, defined := range s.defined {
		index := int64(0)
		if defined {
			index = c.indexes[string(v.at(next, 0))]
			next++
		}
		indexes = integers.Append(indexes, index, width)
	}
	data := s.data(l.node, nil, indexes)
	data.SetDictionary(c.array)
	return data, nil
}

package arrow

import (
	"bufio"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/tables"
)

// dictionary is the one dictionary that an output has for a field: all the values that its inputs have, or some of them.
type dictionary struct {
	*mergedDictionary
	field *field    // of the output
	kept  *indexSet // nil if all the values are written; see trimDictionaries
}

// dictionaryVersion is a dictionary of an input, with its deltas.
type dictionaryVersion struct {
	offset int64 // of its message; it applies to the batches after that
	arrays []*array
	length int64 // of all the arrays

	// remap has the merged dictionary's index for each of the version's own. It is nil if they are the same.
	remap []int32
	// The version is the first to have the merged values [firstNew, endNew).
	firstNew, endNew int64
}

// inputField is a field of an input file.
type inputField struct {
	file  *ipcFile
	field *field
}

// loadVersions locates the dictionary batches of a field.
func (r *messageReader) loadVersions(input inputField, memory *tables.Budget) (versions []*dictionaryVersion, err error) {
	for _, entry := range input.file.dictionaries[input.field.dictionaryID] {
		m, err := r.batchMessage(input.file, entry.offset)
		if err != nil {
			return nil, err
		}
		if err := memory.Spend(8*(m.body-m.offset), "the list of dictionaries"); err != nil {
			return nil, err
		}
		if len(versions) == 0 || !entry.isDelta {
			if input.file.hasFooter && len(versions) > 0 {
				return nil, tables.Damaged("it has two dictionaries for one column")
			}
			versions = append(versions, &dictionaryVersion{offset: entry.offset})
		}
		b, err := parseBatch(input.file, m, m.header.table(dictionaryDataSlot), []*field{input.field.values})
		if err != nil {
			return nil, err
		}
		last := versions[len(versions)-1]
		last.arrays = append(last.arrays, &b.columns[0])
		if last.length, err = tables.AddCounts(last.length, b.rows); err != nil {
			return nil, err
		}
	}
	return versions, nil
}

// values visits all the values of the version.
func (v *dictionaryVersion) values(_ order, visit func(span)) {
	for _, a := range v.arrays {
		visit(span{a, 0, 1, a.length})
	}
}

// versionFor gives the version that a batch uses, or an empty one if there is none.
func versionFor(versions []*dictionaryVersion, b *batch) *dictionaryVersion {
	if len(versions) == 0 {
		return &dictionaryVersion{}
	}
	after := sort.Search(len(versions), func(i int) bool { return versions[i].offset > b.offset })
	return versions[max(0, after-1)]
}

func (d *mergedDictionary) versionFor(b *batch) *dictionaryVersion {
	return versionFor(d.byFile[b.file.dictionaryFile()], b)
}

func (b *batch) badIndexError() error { return b.damagedError("has an index outside its dictionary") }

// indices gathers a dictionary-encoded array. Its indices are copied as they are, unless merging or trimming moves values.
func (g *gatherer) indices(b *body, d *dictionary, list spans) {
	t := d.field.storage.(*arrow.DictionaryType)
	if d.kept != nil && !d.kept.sealed {
		g.markUsed(d, list)
	}
	moved := d.kept != nil
	list(anyOrder, func(s span) { moved = moved || d.versionFor(s.batch).remap != nil })
	if !moved {
		g.fixedWidth(b, t.IndexType, list)
		return
	}
	width := byteWidth(t.IndexType)
	g.addBuffer(b, g.fixedWidthSize(list, width), func(w *bufio.Writer) {
		g.eachIndex(d, list, inOrder, func(index int64, isNull bool) {
			if d.kept != nil && !isNull {
				var found bool
				if index, found = d.kept.rank(index); !found {
					g.setErr(errInputChanged)
				}
			}
			g.putInt(w, index, width)
		})
	})
}

// eachIndex visits the index that each listed element has in the merged dictionary. That of a null is 0.
func (g *gatherer) eachIndex(d *dictionary, list spans, o order, visit func(index int64, isNull bool)) {
	t := d.field.storage.(*arrow.DictionaryType)
	list(o, func(s span) {
		v := d.versionFor(s.batch)
		for i := int64(0); i < s.count && g.err == nil; i++ {
			index := g.dictionaryIndex(s.array, s.index(i), t)
			switch {
			case g.isNull(s.array, s.index(i)):
				visit(0, true)
			case index < 0 || index >= v.length:
				g.setErr(s.batch.badIndexError())
			case v.remap == nil:
				visit(index, false)
			default:
				visit(int64(v.remap[index]), false)
			}
		}
	})
}

// dictionaryBody describes the dictionary batch that holds d's values.
func (g *gatherer) dictionaryBody(d *dictionary) (*body, error) {
	values := d.allValues
	if d.kept != nil {
		values = d.keptValues
	}
	b := &body{dictionary: d}
	if err := g.addColumn(b, d.field.values, values); err != nil {
		return nil, err
	}
	b.rows = b.nodes[0]
	return b, nil
}

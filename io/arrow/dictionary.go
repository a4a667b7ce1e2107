package arrow

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"hash"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
)

// dictionary is the one dictionary that an output has for a field. Each joined file has its own,
// and a stream may replace its own between batches. These versions are merged, so that no value appears twice.
type dictionary struct {
	field    *field // of the output
	values   []span
	versions map[*ipcFile][]dictionaryVersion
}

// dictionaryVersion is a dictionary of an input, with its deltas.
type dictionaryVersion struct {
	offset int64 // of its message; it applies to the batches after that
	arrays []*array
	remap  []int64 // the output's index for each of its own; nil if they are the same
}

// inputField is a field of an input file.
type inputField struct {
	file  *ipcFile
	field *field
}

// collectDictionaries builds the dictionaries that an output field uses at any depth, inner ones first.
// inputs has the matching field of each input file, and name is the column's.
func (g *gatherer) collectDictionaries(name string, f *field, inputs []inputField, memory *budget) ([]*dictionary, error) {
	var found []*dictionary
	for i, inner := range f.innerFields() {
		innerInputs := make([]inputField, len(inputs))
		for j, input := range inputs {
			innerInputs[j] = inputField{input.file, input.field.innerFields()[i]}
		}
		more, err := g.collectDictionaries(name, inner, innerInputs, memory)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	if f.values == nil {
		return found, nil
	}
	d := &dictionary{field: f, versions: map[*ipcFile][]dictionaryVersion{}}
	var all []*dictionaryVersion
	for _, input := range inputs {
		if _, loaded := d.versions[input.file]; loaded {
			continue
		}
		versions, err := g.loadVersions(input, memory)
		if err != nil {
			return nil, err
		}
		d.versions[input.file] = versions
		for i := range versions {
			all = append(all, &versions[i])
		}
	}
	if len(all) == 1 {
		for _, a := range all[0].arrays {
			d.values = append(d.values, span{a, 0, 1, a.length})
		}
	} else if err := g.merge(name, d, all, memory); err != nil {
		return nil, err
	}
	g.dictionaries[f] = d
	return append(found, d), nil
}

// loadVersions locates the dictionary batches of a field.
func (r *messageReader) loadVersions(input inputField, memory *budget) (versions []dictionaryVersion, err error) {
	for _, entry := range input.file.dictionaries[input.field.dictionaryID] {
		m, err := r.batchMessage(input.file, entry.offset)
		if err != nil {
			return nil, err
		}
		if err := memory.spend(8*(m.body-m.offset), "the list of dictionaries"); err != nil {
			return nil, err
		}
		if len(versions) == 0 || !entry.isDelta {
			if input.file.hasFooter && len(versions) > 0 {
				return nil, damagedError("it has two dictionaries for one column")
			}
			versions = append(versions, dictionaryVersion{offset: entry.offset})
		}
		b, err := parseBatch(input.file, m, m.header.table(dictionaryDataSlot), []*field{input.field.values})
		if err != nil {
			return nil, err
		}
		last := &versions[len(versions)-1]
		last.arrays = append(last.arrays, &b.columns[0])
	}
	return versions, nil
}

// merger adds the values of several versions to one dictionary.
// It tells values apart by a digest of their encoding, which works for every type.
type merger struct {
	*gatherer
	into    *dictionary
	indexOf map[[sha256.Size]byte]int64
	digest  hash.Hash
	encoded *bufio.Writer // to digest
	memory  *budget
	what    string // that the memory is spent on
}

func (g *gatherer) merge(name string, d *dictionary, versions []*dictionaryVersion, memory *budget) error {
	m := merger{gatherer: g, into: d, indexOf: map[[sha256.Size]byte]int64{}, digest: sha256.New(), memory: memory}
	m.encoded = bufio.NewWriter(m.digest)
	m.what = `merging the dictionaries of column "` + printable(name) + `"`
	t := d.field.storage.(*arrow.DictionaryType)
	for _, v := range versions {
		if err := m.addVersion(v); err != nil {
			return err
		}
		if v.remap != nil && t.Ordered {
			return fmt.Errorf("column %q has ordered dictionaries that differ, so their order is not known; "+
				"leave it out with tensors", name)
		}
	}
	bits := 8 * byteWidth(t.IndexType)
	if arrow.IsSignedInteger(t.IndexType.ID()) {
		bits--
	}
	if bits < 62 && int64(len(m.indexOf)) > 1<<bits {
		return fmt.Errorf("column %q has %d dictionary values in all, too many for its %v indices; leave it out with tensors",
			name, len(m.indexOf), t.IndexType)
	}
	return nil
}

// addVersion adds the values of v that are new, and sets its remap.
func (m *merger) addVersion(v *dictionaryVersion) error {
	same := true
	for _, a := range v.arrays {
		for i := range a.length {
			index, err := m.addValue(span{a, i, 1, 1})
			if err != nil {
				return err
			}
			if err := m.memory.spend(8, m.what); err != nil {
				return err
			}
			same = same && index == int64(len(v.remap))
			v.remap = append(v.remap, index)
		}
	}
	if same {
		m.memory.refund(8 * int64(len(v.remap)))
		v.remap = nil
	}
	return nil
}

// addValue gives the index of a value in the merged dictionary, and adds it if it is new.
func (m *merger) addValue(value span) (index int64, err error) {
	key, err := m.digestOf(value)
	if err != nil {
		return 0, err
	}
	if index, seen := m.indexOf[key]; seen {
		return index, nil
	}
	index = int64(len(m.indexOf))
	m.indexOf[key] = index
	m.into.values = append(m.into.values, value)
	return index, m.memory.spend(160, m.what)
}

func (m *merger) digestOf(value span) (key [sha256.Size]byte, err error) {
	var b body
	if err := m.addColumn(&b, m.into.field.values, func(_ order, visit func(span)) { visit(value) }); err != nil {
		return key, err
	}
	m.digest.Reset()
	for _, buffer := range b.buffers {
		m.putInt(m.encoded, buffer.size, 8)
		if buffer.size == 0 {
			continue
		}
		if err := buffer.write(m.encoded); err != nil {
			return key, err
		}
	}
	err = m.encoded.Flush()
	return [sha256.Size]byte(m.digest.Sum(nil)), err
}

// remapFor gives the remap of the version that a batch uses.
func (d *dictionary) remapFor(b *batch) []int64 {
	return versionFor(d.versions[b.file.dictionaryFile()], b).remap
}

// versionFor gives the version that a batch uses, or an empty one if there is none.
func versionFor(versions []dictionaryVersion, b *batch) dictionaryVersion {
	if len(versions) == 0 {
		return dictionaryVersion{}
	}
	after := sort.Search(len(versions), func(i int) bool { return versions[i].offset > b.offset })
	return versions[max(0, after-1)]
}

func (b *batch) badIndexError() error { return b.damagedError("has an index outside its dictionary") }

// indices gathers a dictionary-encoded array. Its indices are copied as they are, unless merging has moved some values.
func (g *gatherer) indices(b *body, d *dictionary, list spans) {
	t := d.field.storage.(*arrow.DictionaryType)
	remapped := false
	list(anyOrder, func(s span) { remapped = remapped || d.remapFor(s.batch) != nil })
	if !remapped {
		g.fixedWidth(b, t.IndexType, list)
		return
	}
	width := byteWidth(t.IndexType)
	g.addBuffer(b, g.fixedWidthSize(list, width), func(w *bufio.Writer) {
		list(inOrder, func(s span) {
			remap := d.remapFor(s.batch)
			for i := int64(0); i < s.count && g.err == nil; i++ {
				index := g.dictionaryIndex(s.array, s.index(i), t)
				switch {
				case g.isNull(s.array, s.index(i)):
					index = 0
				case remap == nil:
				case index < 0 || index >= int64(len(remap)):
					g.setErr(s.batch.badIndexError())
				default:
					index = remap[index]
				}
				g.putInt(w, index, width)
			}
		})
	})
}

// dictionaryBody describes the dictionary batch that holds d's values.
func (g *gatherer) dictionaryBody(d *dictionary) (*body, error) {
	b := &body{dictionary: d}
	err := g.addColumn(b, d.field.values, func(_ order, visit func(span)) {
		for _, s := range d.values {
			visit(s)
		}
	})
	if err != nil {
		return nil, err
	}
	b.rows = b.nodes[0]
	return b, nil
}

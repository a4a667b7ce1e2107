package arrow

import (
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/tables"
)

// mergedDictionary is the values that some inputs have for a field. Each joined file has its own dictionary,
// and a stream may replace its own between batches. These versions are merged, so that no value appears twice.
// It holds no values, only where they are.
type mergedDictionary struct {
	versions []*dictionaryVersion // in the order of the inputs
	byFile   map[*ipcFile][]*dictionaryVersion
	size     int64 // of the values, in bytes
}

// allValues visits the merged values.
func (d *mergedDictionary) allValues(_ order, visit func(span)) {
	for _, v := range d.versions {
		v.eachNew(func(_ int64, values span) { visit(values) })
	}
}

// eachNew visits the stretches of values that the version is the first to have, with the merged index of each stretch.
func (v *dictionaryVersion) eachNew(visit func(index int64, values span)) {
	next := v.firstNew
	arrayStart := int64(0)
	for _, a := range v.arrays {
		for i := int64(0); i < a.length && next < v.endNew; {
			skipped, count := v.findNew(arrayStart+i, arrayStart+a.length, next)
			if count > 0 {
				visit(next, span{a, i + skipped, 1, count})
			}
			i += skipped + count
			next += count
		}
		arrayStart += a.length
	}
}

// findNew looks among the version's values [start, end) for the one with a merged index.
// It gives how many come before it, and how many from there on have consecutive indexes.
func (v *dictionaryVersion) findNew(start, end, index int64) (skipped, count int64) {
	if v.remap == nil {
		skipped = min(index, end) - start
		return skipped, end - start - skipped
	}
	remap := v.remap[start:end]
	at := slices.Index(remap, int32(index))
	if at < 0 {
		return end - start, 0
	}
	remap = remap[at:]
	for count < int64(len(remap)) && int64(remap[count]) == index+count {
		count++
	}
	return int64(at), count
}

// mergeDictionary loads and merges what some inputs have for a field of the named column.
// The dictionaries inside its values must be in g.dictionaries already.
func (g *gatherer) mergeDictionary(name string, f *field, inputs []inputField, memory *tables.Budget) (*mergedDictionary, error) {
	d := &mergedDictionary{byFile: map[*ipcFile][]*dictionaryVersion{}}
	for _, input := range inputs {
		if _, loaded := d.byFile[input.file]; loaded {
			continue
		}
		versions, err := g.loadVersions(input, memory)
		if err != nil {
			return nil, err
		}
		d.byFile[input.file] = versions
		d.versions = append(d.versions, versions...)
	}
	m := merger{keys: newKeyReader(g, f.values), column: name, memory: memory}
	if err := m.merge(d.versions); err != nil {
		return nil, err
	}
	if err := m.check(f.storage.(*arrow.DictionaryType), d.versions); err != nil {
		return nil, err
	}
	var b body
	err := g.addColumn(&b, f.values, d.allValues)
	d.size = b.size
	return d, err
}

// merger numbers the values of several versions in the order in which they first appear.
//
// It looks values up in a table. If that fills up, it numbers only the values that are in it, and then goes over
// the rest with an empty table. So the budget changes the number of rounds, but not the result.
type merger struct {
	keys   *keyReader
	column string
	memory *tables.Budget

	count    int64 // of the values that have a number
	table    map[valueKey]int32
	capacity int // of the table
}

const (
	unnumbered      = -1 // in a remap
	remapEntryBytes = 4
	tableEntryBytes = 80
)

func (m *merger) spend(size int64) error {
	return m.memory.Spend(size, `merging the dictionaries of column "`+tables.Printable(m.column)+`"`)
}

// merge sets the remap and the new values of each version.
func (m *merger) merge(versions []*dictionaryVersion) error {
	distinct, repeats, err := m.findRepeats(versions)
	if err != nil {
		return err
	}
	if len(distinct) == 1 {
		distinct[0].endNew = distinct[0].length
		return nil
	}
	if err := m.numberAll(distinct); err != nil {
		return err
	}
	for v, original := range repeats {
		v.remap = original.remap
	}
	return nil
}

// findRepeats sets aside the versions that equal an earlier one, which is far cheaper than looking up their values.
func (m *merger) findRepeats(
	versions []*dictionaryVersion,
) (distinct []*dictionaryVersion, repeats map[*dictionaryVersion]*dictionaryVersion, err error) {
	if len(versions) < 2 {
		return versions, nil, nil
	}
	repeats = map[*dictionaryVersion]*dictionaryVersion{}
	seen := map[valueKey]*dictionaryVersion{}
	for _, v := range versions {
		key := m.keys.digest(v.values)
		if err := m.keys.takeErr(); err != nil {
			return nil, nil, err
		}
		if original := seen[key]; original != nil {
			repeats[v] = original
			continue
		}
		seen[key] = v
		distinct = append(distinct, v)
	}
	return distinct, repeats, nil
}

func (m *merger) numberAll(versions []*dictionaryVersion) error {
	total := int64(0)
	for _, v := range versions {
		total = min(total+v.length, math.MaxInt32)
	}
	// The other half of the memory is for the remaps.
	m.capacity = int(max(1, min(total, (m.memory.Limit-m.memory.Used)/2/tableEntryBytes)))
	if err := m.spend(tableEntryBytes * int64(m.capacity)); err != nil {
		return err
	}
	m.table = map[valueKey]int32{}
	most := 0 // entries that the table has held
	for len(versions) > 0 {
		var unfinished []*dictionaryVersion
		for _, v := range versions {
			finished, err := m.number(v)
			if err != nil {
				return err
			}
			if !finished {
				unfinished = append(unfinished, v)
			}
		}
		most = max(most, len(m.table))
		clear(m.table)
		versions = unfinished
	}
	m.memory.Refund(tableEntryBytes * int64(m.capacity-most))
	return nil
}

// number makes one round over the values of a version, and reports whether they all have a number now.
func (m *merger) number(v *dictionaryVersion) (finished bool, err error) {
	if v.remap == nil {
		if err := m.spend(remapEntryBytes * v.length); err != nil {
			return false, err
		}
		v.remap = slices.Repeat([]int32{unnumbered}, int(v.length))
	}
	before := m.count
	remap := v.remap
	for _, a := range v.arrays {
		for i := int64(0); i < a.length && m.keys.err == nil; i++ {
			if remap[i] == unnumbered {
				remap[i] = m.numberOf(m.keys.key(a, i))
			}
		}
		remap = remap[a.length:]
	}
	if v.firstNew == v.endNew { // no earlier round found a new value in it
		v.firstNew, v.endNew = before, before
	}
	v.endNew += m.count - before
	finished = !slices.Contains(v.remap, unnumbered)
	if isIdentity(v.remap) {
		m.memory.Refund(remapEntryBytes * v.length)
		v.remap = nil
	}
	return finished, m.keys.takeErr()
}

// numberOf gives the number of a value. A new value gets the next one if the table has room.
func (m *merger) numberOf(key valueKey) int32 {
	if number, found := m.table[key]; found {
		return number
	}
	if len(m.table) == m.capacity {
		return unnumbered
	}
	if m.count == math.MaxInt32 {
		m.keys.setErr(fmt.Errorf("column %q has more than %d dictionary values in all; leave it out with tensors", m.column, m.count))
		return unnumbered
	}
	number := int32(m.count)
	m.table[key] = number
	m.count++
	return number
}

func isIdentity(remap []int32) bool {
	for i, index := range remap {
		if int(index) != i {
			return false
		}
	}
	return true
}

// check refuses a merged dictionary that its type cannot describe.
func (m *merger) check(t *arrow.DictionaryType, versions []*dictionaryVersion) error {
	if t.Ordered && slices.ContainsFunc(versions, func(v *dictionaryVersion) bool { return v.remap != nil }) {
		return fmt.Errorf("column %q has ordered dictionaries that differ, so their order is not known; "+
			"leave it out with tensors", m.column)
	}
	bits := 8 * byteWidth(t.IndexType)
	if arrow.IsSignedInteger(t.IndexType.ID()) {
		bits--
	}
	if bits < 62 && m.count > 1<<bits {
		return fmt.Errorf("column %q has %d dictionary values in all, too many for its %v indices; leave it out with tensors",
			m.column, m.count, t.IndexType)
	}
	return nil
}

package arrow

import (
	"bufio"
	"crypto/sha256"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
)

// dictionary is the one dictionary that an output has for a field. Joined files each bring their own,
// and a stream may replace its own on the way; these versions are merged, so that no value appears twice.
type dictionary struct {
	field    *field // as the output has it
	id       int64
	values   []span
	versions map[*part][]version
}

// version is a dictionary of an input, with its deltas.
type version struct {
	offset int64 // it serves the batches after this
	arrays []*array
	remap  []int64 // the output's index for each of its own; nil if they are the same
}

// collectDictionaries finds the dictionaries in f, inner ones first. sources has the same field of each part.
func (g *gatherer) collectDictionaries(name string, f *field, parts []*part, sources []*field, memory *budget) (found []*dictionary) {
	descend := func(f *field, pick func(*field) *field) {
		inner := make([]*field, len(sources))
		for i, source := range sources {
			inner[i] = pick(source)
		}
		found = append(found, g.collectDictionaries(name, f, parts, inner, memory)...)
	}
	for i, child := range f.children {
		descend(child, func(source *field) *field { return source.children[i] })
	}
	if f.values == nil {
		return found
	}
	descend(f.values, func(source *field) *field { return source.values })
	d := &dictionary{field: f, id: f.id, versions: map[*part][]version{}}
	var all []*version
	for i, p := range parts {
		if _, twice := d.versions[p]; !twice {
			d.versions[p] = g.loadVersions(p, sources[i], memory)
			for j := range d.versions[p] {
				all = append(all, &d.versions[p][j])
			}
		}
	}
	if len(all) == 1 {
		for _, a := range all[0].arrays {
			d.values = append(d.values, a.slice(0, a.length))
		}
	} else {
		g.merge(name, d, all, memory)
	}
	g.dictionaries[f] = d
	return append(found, d)
}

func (g *gatherer) loadVersions(p *part, f *field, memory *budget) (versions []version) {
	for _, entry := range p.dictionaries[f.id] {
		m := g.message(p, entry.offset)
		memory.spend(8*(m.body-m.offset), "the list of dictionaries")
		if len(versions) == 0 || !entry.delta {
			if p.isFile && len(versions) > 0 {
				damaged("it has two dictionaries for one column")
			}
			versions = append(versions, version{offset: entry.offset})
		}
		last := &versions[len(versions)-1]
		last.arrays = append(last.arrays, &parseBatch(p, m, m.header.table(1), []*field{f.values}).columns[0])
	}
	return versions
}

// merge tells values apart by a digest of their encoding, which works for every type.
func (g *gatherer) merge(name string, d *dictionary, versions []*version, memory *budget) {
	what := "merging the dictionaries of column " + `"` + printable(name) + `"`
	t := d.field.storage.(*arrow.DictionaryType)
	indexOf := map[[sha256.Size]byte]int64{}
	digest := sha256.New()
	w := bufio.NewWriter(digest)
	for _, v := range versions {
		same := true
		for _, a := range v.arrays {
			for i := range a.length {
				var value body
				g.gather(&value, d.field.values, func(visit func(span)) { visit(a.slice(i, i+1)) })
				digest.Reset()
				for _, piece := range value.pieces {
					if putInt(w, piece.size, 8); piece.size > 0 {
						piece.write(w)
					}
				}
				check(w.Flush())
				key := [sha256.Size]byte(digest.Sum(nil))
				index, seen := indexOf[key]
				if !seen {
					memory.spend(160, what)
					index = int64(len(indexOf))
					indexOf[key] = index
					d.values = append(d.values, a.slice(i, i+1))
				}
				memory.spend(8, what)
				same = same && index == int64(len(v.remap))
				v.remap = append(v.remap, index)
			}
		}
		if same {
			memory.refund(8 * int64(len(v.remap)))
			v.remap = nil
		} else if t.Ordered {
			failf("column %q has ordered dictionaries that differ, so their order is not known; leave it out with tensors", name)
		}
	}
	bits := 8 * byteWidth(t.IndexType)
	if arrow.IsSignedInteger(t.IndexType.ID()) {
		bits--
	}
	if bits < 62 && int64(len(indexOf)) > 1<<bits {
		failf("column %q has %d dictionary values in all, too many for its %v indices; leave it out with tensors", name, len(indexOf), t.IndexType)
	}
}

// remapFor gives the remap of the version that a batch uses.
func (d *dictionary) remapFor(b *batch) []int64 {
	return versionFor(d.versions[b.part], b).remap
}

// versionFor gives the version that a batch uses, or the zero one if there is none.
func versionFor(versions []version, b *batch) version {
	if len(versions) == 0 {
		return version{}
	}
	after := sort.Search(len(versions), func(i int) bool { return versions[i].offset > b.offset })
	return versions[max(0, after-1)]
}

// index reads an entry of a dictionary-encoded array.
func (c *pages) index(a *array, i int64, t *arrow.DictionaryType) int64 {
	width := byteWidth(t.IndexType)
	return c.int(&a.buffers[1], i, width) & (1<<(8*width) - 1)
}

func (g *gatherer) indices(b *body, d *dictionary, list spans, count int64) {
	t := d.field.storage.(*arrow.DictionaryType)
	g.fixed(b, t.IndexType, list, count)
	remapped := false
	list(func(s span) { remapped = remapped || d.remapFor(s.batch) != nil })
	if !remapped {
		return
	}
	width := byteWidth(t.IndexType)
	b.pieces[len(b.pieces)-1].write = func(w *bufio.Writer) {
		list(func(s span) {
			remap := d.remapFor(s.batch)
			for i := range s.count {
				index := g.index(s.array, s.index(i), t)
				switch {
				case g.isNull(s.array, s.index(i)):
					index = 0
				case remap == nil:
				case index < 0 || index >= int64(len(remap)):
					damaged("the batch at byte %d has an index outside its dictionary", s.batch.offset)
				default:
					index = remap[index]
				}
				putInt(w, index, width)
			}
		})
	}
}

func (g *gatherer) dictionaryBody(d *dictionary) *body {
	b := &body{dictionary: d}
	g.gather(b, d.field.values, func(visit func(span)) {
		for _, s := range d.values {
			visit(s)
		}
	})
	b.rows = b.nodes[0]
	return b
}

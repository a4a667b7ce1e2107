package parquet

import (
	"cmp"
	"encoding/binary"
	"io"
	"math/bits"
	"slices"

	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/io/format"
)

// levelReader decodes one kind of level of a page.
type levelReader struct {
	hybridReader
	encoded []byte
	cursor  cursor
}

// pageLevels is the repetition and definition levels of a page.
type pageLevels struct{ reps, defs levelReader }

// open starts on the levels of a page. in is at the start of the payload, and is left at the values.
func (l *pageLevels) open(f *file, leaf *leaf, p *page, in *cursor) error {
	if err := l.reps.open(f, p, in, leaf.rep, p.start, p.repBytes); err != nil {
		return err
	}
	return l.defs.open(f, p, in, leaf.def, p.start+int64(p.repBytes), p.defBytes)
}

// open starts on levels that go up to most. A page of version 2 has them at start, and one of version 1 after their length.
func (r *levelReader) open(f *file, p *page, in *cursor, most uint8, start int64, length int32) error {
	if most == 0 {
		r.reset(nil, 0)
		return nil
	}
	read := func() error { return format.ReadFull(f.in, r.encoded, start, "a page") }
	if p.kind == pq.DataPage {
		stated, err := in.uint32()
		if err != nil || int64(stated) > int64(p.size) {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		length = int32(stated)
		read = func() error { return in.fill(r.encoded) }
	}
	if err := f.options.Afford(2*int64(length), "the levels of a page"); err != nil {
		return err
	}
	r.encoded = slices.Grow(r.encoded[:0], int(length))[:length]
	r.cursor.reset(r.encoded, nil)
	r.reset(&r.cursor, bits.Len8(most))
	return read()
}

// levelWriter encodes the levels of one page of version 1.
type levelWriter struct {
	reps, defs     hybridWriter
	most           levels
	entries, nulls int
}

func newLevelWriter(l *leaf) levelWriter {
	return levelWriter{reps: hybridWriter{width: bits.Len8(l.rep)}, defs: hybridWriter{width: bits.Len8(l.def)}, most: l.levels}
}

// add appends count equal entries.
func (w *levelWriter) add(rep, def uint8, count int) {
	w.reps.add(int32(rep), count)
	w.defs.add(int32(def), count)
	w.entries += count
	if def < w.most.def {
		w.nulls += count
	}
}

// addValues appends the entries of count values of the innermost list. The first one has its own repetition level.
func (w *levelWriter) addValues(rep uint8, count int) {
	w.add(rep, w.most.def, 1)
	w.add(w.most.rep, w.most.def, count-1)
}

// finish starts a page with the levels so far, and then starts afresh.
func (w *levelWriter) finish(p *pageContent) {
	for _, h := range []*hybridWriter{&w.reps, &w.defs} {
		encoded := h.finish()
		if h.width > 0 {
			p.body = binary.LittleEndian.AppendUint32(p.body, uint32(len(encoded)))
			p.body = append(p.body, encoded...)
		}
	}
	p.entries, p.nulls = w.entries, w.nulls
	w.entries, w.nulls = 0, 0
}

package parquet

import (
	"context"
	"encoding/binary"
	"io"
	"slices"

	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/internal/integers"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// tensorWriter cuts a tensor's bytes into the pages of one chunk.
type tensorWriter struct {
	ctx    context.Context
	pages  *pageWriter
	chunk  *chunkMetadata
	rows   *rowLevels
	typ    tensor.Type
	encode func(page, elements []byte) []byte // nil if a page has the elements as they are
	// usesDictionary is set if the elements are written as indexes into a dictionary of all the values of their type.
	usesDictionary bool

	page     *outputPage
	missing  int    // bytes of elements that the page still lacks
	elements []byte // those that it has, if they must be encoded
}

// writeTensor writes the chunk that a tensor has in a group.
func (w *fileWriter) writeTensor(ctx context.Context, chunk *chunkMetadata, column *node, t *format.Tensor, g groupPlan) error {
	rows := newRowLevels(column, t, g)
	box, err := rows.box()
	if err != nil {
		return err
	}
	to := &tensorWriter{ctx: ctx, pages: w.pages, chunk: chunk, rows: rows, typ: t.Type}
	if err := to.chooseEncoding(box.Shape.Count()); err != nil {
		return err
	}
	if !w.measures() && box.Shape.Count() > 0 {
		if err := w.data.StreamBox(ctx, t, box, to); err != nil {
			return err
		}
	}
	// What is left is rows without values, or else all the rows of a file that is only measured.
	for !rows.done() {
		if err := to.startPage(); err != nil {
			return err
		}
		if to.missing > 0 && !w.measures() {
			return io.ErrUnexpectedEOF
		}
		w.pages.measured += int64(to.storedBytes())
		to.endPage()
	}
	return nil
}

// chooseEncoding is for a chunk of so many elements. Parquet stores small integers as INT32, which would be four times
// the bytes to compress. With a dictionary that lists every value in the order of its bits, the elements are their own indexes.
func (w *tensorWriter) chooseEncoding(count int64) error {
	switch size := w.typ.Size(); {
	case w.typ == tensor.Bool:
		w.encode = appendBits
	case !w.typ.IsInteger() || size >= 4:
	case count < 8<<w.typ.Bits(): // the dictionary would be much of the chunk
		w.encode = func(page, elements []byte) []byte { return appendWidened(page, elements, w.typ) }
	default:
		w.usesDictionary = true
		p, err := w.pages.take(w.ctx)
		if err != nil {
			return err
		}
		p.kind, p.entries = pq.DictionaryPage, 1<<w.typ.Bits()
		var elements []byte
		for pattern := range p.entries {
			elements = integers.Append(elements, int64(pattern), int64(size))
		}
		p.body = appendWidened(p.body, elements, w.typ)
		w.pages.send(p, w.chunk)
	}
	return nil
}

// appendBits packs booleans, the first into the lowest bit.
func appendBits(page, elements []byte) []byte {
	return append(page, packBits(len(elements), func(i int) bool { return elements[i] != 0 })...)
}

// appendWidened appends small integers as INT32.
func appendWidened(page, elements []byte, t tensor.Type) []byte {
	read := integers.Unsigned
	if t.Kind() == tensor.KindInt {
		read = integers.Signed
	}
	for element := range slices.Chunk(elements, t.Size()) {
		page = binary.LittleEndian.AppendUint32(page, uint32(read(element)))
	}
	return page
}

// startPage writes the levels of the next page, which says how many elements it takes.
func (w *tensorWriter) startPage() (err error) {
	if w.page, err = w.pages.take(w.ctx); err != nil {
		return err
	}
	size := w.typ.Size()
	count, err := w.rows.nextPage(&w.page.pageContent, max(1, pageBytes/size))
	w.missing = count * size
	if w.usesDictionary {
		w.page.encoding = pq.RLEDictionary
		w.page.body = append(w.page.body, byte(w.typ.Bits()))
	}
	if w.usesDictionary && count > 0 {
		w.page.body = appendPackedHeader(w.page.body, (count+7)/8)
	}
	return err
}

// storedBytes is at least what the missing elements would take in the page.
func (w *tensorWriter) storedBytes() int {
	switch {
	case w.typ == tensor.Bool:
		return w.missing/8 + 1
	case w.encode != nil:
		return w.missing / w.typ.Size() * 4
	}
	return w.missing
}

func (w *tensorWriter) Write(elements []byte) (int, error) {
	for rest := elements; len(rest) > 0; {
		if w.page == nil && w.rows.done() {
			return 0, io.ErrShortWrite
		}
		if w.page == nil {
			if err := w.startPage(); err != nil {
				return 0, err
			}
		}
		part := rest[:min(len(rest), w.missing)]
		if w.encode != nil {
			w.elements = append(w.elements, part...)
		} else {
			w.page.body = append(slices.Grow(w.page.body, w.missing+16), part...)
		}
		rest = rest[len(part):]
		w.missing -= len(part)
		if w.missing == 0 {
			w.endPage()
		}
	}
	return len(elements), nil
}

func (w *tensorWriter) endPage() {
	p := w.page
	if w.encode != nil {
		p.body = w.encode(p.body, w.elements)
		w.elements = w.elements[:0]
	}
	if w.usesDictionary {
		padding := (p.nulls - p.entries) & 7 // to a whole group of indexes
		p.body = append(p.body, make([]byte, padding*w.typ.Size())...)
	}
	w.pages.send(p, w.chunk)
	w.page = nil
}

package engine

import (
	"slices"
	"unsafe"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Pad lengthens an array to a shape, with copies of one element at the end of each axis.
func Pad(a Array, shape tensor.Shape, element []byte) Array {
	for axis := range slices.Backward(shape) {
		extra := a.Shape().Clone()
		extra[axis] = shape[axis] - extra[axis]
		if extra[axis] > 0 {
			a = Concat([]Array{a, FromBytes(a.Type(), extra, element)}, axis)
		}
	}
	return a
}

// paddedLists is ragged lists as rows of one length.
type paddedLists struct {
	described
	items   Array
	spans   format.Spans
	element []byte
	isZero  bool
	use     itemUse
}

// PadLists gives an array of the shape [rows, length, ...], in which copies of an element follow each row's items.
// The spans must be consecutive, and none may be null or longer than length.
func PadLists(items Array, spans format.Spans, length int64, element []byte) Array {
	shape := append(tensor.Shape{spans.Rows, length}, items.Shape()[1:]...)
	if items.Shape().Count() == 0 {
		return FromBytes(items.Type(), shape, element)
	}
	total := items.Shape()[0]
	return &paddedLists{
		described: described{typ: items.Type(), shape: shape},
		items:     items, spans: spans, element: element, isZero: slices.Max(element) == 0,
		use: itemUse{interval{0, total}, float64(total) / float64(shape[:2].Count())},
	}
}

// cut gives the items of a row that fall within some indexes of axis 1.
func cut(row format.Span, columns interval) interval {
	return interval{row.Start + min(columns.start, row.Length), row.Start + min(columns.end, row.Length)}
}

// readsAtOnce reports whether one read should get all the rows of a box, with what lies between them.
func (p *paddedLists) readsAtOnce(box Box) bool {
	return box.Shape[0] == 1 || p.shape[1]-box.Shape[1] <= gapItems(p.items)
}

func (p *paddedLists) read(w *worker, box Box) (tensor.View, error) {
	result := w.newView(box.Shape, p.typ.Size())
	if w.isDry() {
		w.countTemporaries(func() { p.dryRun(w, box) })
		return result, nil
	}
	defer w.rewind(w.mark())
	buffer := w.bytes(box.Shape[0] * format.SpanBytes)
	rows := unsafe.Slice((*format.Span)(unsafe.Pointer(unsafe.SliceData(buffer))), box.Shape[0])
	if err := p.spans.Read(rows, box.Start[0]); err != nil {
		return result, err
	}
	if p.readsAtOnce(box) {
		return result, p.copyRows(w, result.Data, box, rows)
	}
	rowBytes := len(result.Data) / len(rows)
	for i := range rows {
		if err := p.copyRows(w, result.Data[i*rowBytes:][:rowBytes], box, rows[i:i+1]); err != nil {
			return result, err
		}
	}
	return result, nil
}

// copyRows fills result with some of the rows of a box, in one read of their items.
func (p *paddedLists) copyRows(w *worker, result []byte, box Box, rows []format.Span) error {
	defer w.rewind(w.mark())
	columns := box.along(1)
	bounds := interval{cut(rows[0], columns).start, cut(rows[len(rows)-1], columns).end}
	var items []byte
	if bounds.length() > 0 {
		view, err := p.items.read(w, w.itemBox(bounds, box.from(2)))
		if err != nil {
			return err
		}
		items = w.dense(view).Bytes()
	}
	rowBytes := len(result) / len(rows)
	size := int64(rowBytes) / columns.length()
	var padding []byte // the longest so far, from which the next can be copied
	for i, row := range rows {
		own := cut(row, columns)
		to := result[i*rowBytes:][:rowBytes]
		rest := to[copy(to, items[(own.start-bounds.start)*size:(own.end-bounds.start)*size]):]
		switch {
		case p.isZero:
			clear(rest)
		case len(rest) <= len(padding):
			copy(rest, padding)
		default:
			repeat(rest, p.element)
			padding = rest
		}
	}
	return nil
}

// repeat fills dst with copies of an element.
func repeat(dst, element []byte) {
	for done := copy(dst, element); done < len(dst); {
		done += copy(dst[done:], dst[:done])
	}
}

func (p *paddedLists) dryRun(w *worker, box Box) {
	rows, columns := box.Shape[0], box.along(1)
	w.bytes(rows * format.SpanBytes)
	e := estimate{reread: rows > 1 && columns.length() < p.shape[1]}
	width := columns.length()
	switch {
	case !p.readsAtOnce(box):
		e.calls = float64(rows)
	case rows > 1:
		width = p.shape[1]
	}
	sample := p.use.sample(rows * width)
	e.items = p.use.perElement * float64(rows*width)
	if !w.dry.worstCase {
		// If these reads fail, the pass will meet the error too.
		first, _ := p.spans.At(box.Start[0])
		last, _ := p.spans.At(box.Start[0] + rows - 1)
		start := cut(first, columns).start
		sample = interval{start, max(start, cut(last, columns).end)}
		e.items = float64(sample.length())
		p.use.record(w.dry, sample, rows*max(width, min(rows-1, 1)*p.shape[1]))
	}
	viewed := w.window.viewed
	w.noteItems(p.items, w.itemBox(sample, box.from(2)), e)
	w.window.viewed = viewed
}

package engine

import (
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels/rows"
	"github.com/tproc/tproc/tensor"
)

// takenRows is Take along a long axis 0. Which input a tile needs depends on the index, so a dry run cannot see through
// the node. Before a pass reads it, take_plan.go gives it one of three ways to get its rows.
type takenRows struct {
	described
	input Array
	index *Index

	ready   interval // the rows that can be read
	direct  *stored  // the input, if tiles read each row where it lies
	buckets *buckets // the rows, sorted roughly into their new order
	copied  *stored  // the rows in their new order
	// spent is the cost of the direct reads of earlier passes.
	spent float64
	// smallPieces counts the earlier passes that sorted a bucket for a few of its rows.
	smallPieces int
	// window holds buckets in memory during a pass.
	window *bucketWindow
}

// takeUse is the elements of a takenRows that a box reads.
type takeUse struct {
	*takenRows
	wanted interval // along axis 0
	width  int64    // how many elements of each row
}

func (r *dryRun) noteTake(t *takenRows, box Box) {
	use := takeUse{t, box.along(0), box.Shape[1:].Count()}
	if earlier := r.takeOf(t); earlier != nil {
		earlier.wanted = interval{min(earlier.wanted.start, use.wanted.start), max(earlier.wanted.end, use.wanted.end)}
		earlier.width = max(earlier.width, use.width)
	} else {
		r.takes = append(r.takes, use)
	}
}

func (r *dryRun) takeOf(t *takenRows) *takeUse {
	if i := slices.IndexFunc(r.takes, func(use takeUse) bool { return use.takenRows == t }); i >= 0 {
		return &r.takes[i]
	}
	return nil
}

func (t *takenRows) rowBytes() int64 { return Bytes(t) / t.shape[0] }

func (t *takenRows) read(w *worker, box Box) (tensor.View, error) {
	if w.isDry() {
		w.dry.noteTake(t, box)
	}
	if t.copied != nil {
		return t.copied.read(w, box)
	}
	result := w.newView(box.Shape, t.typ.Size())
	switch {
	case w.isDry() && t.direct != nil:
		t.noteDirect(w, box)
	case w.isDry():
		w.dry.extraCost += readCost(runsIn(box.Shape, t.shape), box.Shape.Count()*int64(result.Size))
	case t.direct != nil:
		return result, t.readDirect(w, box, result.Data)
	default:
		return result, t.window.read(w, box, result)
	}
	return result, nil
}

// noteDirect is the dry run of readDirect.
func (t *takenRows) noteDirect(w *worker, box Box) {
	bytes := box.Shape.Count() * int64(t.typ.Size())
	w.countTemporaries(func() {
		w.bytes(box.Shape[0] * indexBytes)
		w.bytes(2 * max(sieveBytes, bytes/box.Shape[0]))
	})
	calls := box.Shape[0] * runsIn(append(tensor.Shape{1}, box.Shape[1:]...), t.shape)
	if t.index.ascending && box.Shape[1:].Equal(t.shape[1:]) {
		span := float64(Bytes(t.input)) * float64(box.Shape[0]) / float64(t.shape[0])
		calls = min(calls, int64(span/sieveBytes)+1)
	}
	w.dry.noteRead(t.direct.source, t.direct.source.low, calls, bytes, true)
}

// readDirect fills dst with a box. Rows that follow one another closely in the input are read together.
func (t *takenRows) readDirect(w *worker, box Box, dst []byte) error {
	index, err := w.readIndex(t.index, box.along(0))
	size := len(dst) / len(index)
	stride := max(1, abs(t.direct.strides[0]))
	plain := int64(size) == t.rowBytes() && t.direct.swapWidth <= 1
	if file, ok := t.direct.source.reader.(store.RunReader); ok && plain && !t.index.ascending && err == nil {
		for i, row := range index {
			index[i] = t.direct.offset + row*t.direct.strides[0]
		}
		w.bytesRead += int64(len(dst))
		if err := file.ReadRunsAt(dst, index); err != nil {
			return unlessFull(0, dst, err)
		}
		return nil
	}
	maxStep, maxRows := 1+readGap/stride, sieveBytes/stride
	start := w.mark()
	for len(index) > 0 && err == nil {
		first, count := index[0], 1
		for count < len(index) && uint64(index[count]-index[count-1]) <= uint64(maxStep) && index[count]-first < maxRows {
			count++
		}
		if count == 1 && plain {
			err = t.direct.source.readAt(w, dst[:size], t.direct.offset+first*t.direct.strides[0])
		} else {
			err = t.readNear(w, box, index[:count], dst[:count*size])
			w.rewind(start)
		}
		index, dst = index[count:], dst[count*size:]
	}
	return err
}

// readNear reads all the rows from the first of an ascending index to its last, and keeps those that it lists.
// It overwrites the index.
func (t *takenRows) readNear(w *worker, box Box, index []int64, dst []byte) error {
	first := index[0]
	near := Box{w.copyOf(box.Start), w.copyOf(box.Shape)}
	near.Start[0], near.Shape[0] = first, index[len(index)-1]-first+1
	view, err := t.direct.read(w, near)
	if err != nil {
		return err
	}
	for i := range index {
		index[i] -= first
	}
	rows.Take(dst, w.dense(view).Bytes(), index, int(near.Shape[0]), len(dst)/len(index))
	return nil
}

// wholeRows shows each row of an array as one element, so that no tile cuts a row.
type wholeRows struct {
	described
	input Array
}

func rowsOf(a Array) Array {
	count := a.Shape()[0]
	return &wholeRows{described{tensor.Opaque("", int(Bytes(a)/count)), tensor.Shape{count}}, a}
}

func (r *wholeRows) read(w *worker, box Box) (tensor.View, error) {
	shape := r.input.Shape()
	whole := Box{w.ints(len(shape)), w.copyOf(shape)}
	whole.Start[0], whole.Shape[0] = box.Start[0], box.Shape[0]
	view, err := r.input.read(w, whole)
	if err != nil {
		return view, err
	}
	view = w.dense(view)
	result := w.viewOf(view.Data, box.Shape, r.typ.Size())
	result.Offset = view.Offset
	return result, nil
}

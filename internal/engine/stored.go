package engine

import (
	"bytes"
	"io"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

const (
	// readGap is the widest gap between wanted bytes that is cheaper to read than to skip with a second call.
	readGap = 4096
	// To sieve is to read a range that is mostly gaps through a small buffer, and keep only the wanted elements.
	// sieveBytes is the size of that buffer.
	sieveBytes = 128 << 10
)

// stored is a strided array whose bytes exist already, in a file, in scratch space or in memory. It is a leaf of the
// graph.
type stored struct {
	described
	source    *source
	offset    int64
	strides   []int64
	swapWidth int // if above 1, the data has the other byte order, and each group of this many bytes is reversed
}

// Stored is an array whose elements lie where data says. Remote means an object store, where small reads are costly.
func Stored(t tensor.Type, shape tensor.Shape, data format.Data, remote bool) Array {
	if c := chunkedOf(t, shape, data, remote); c != nil {
		return c
	}
	if joined := joinedOf(t, shape, data, remote); joined != nil {
		return joined
	}
	return newStored(t, shape, data, remote)
}

func newStored(t tensor.Type, shape tensor.Shape, data format.Data, remote bool) *stored {
	s := &stored{described: described{typ: t, shape: shape}, offset: data.Offset, strides: data.Strides, swapWidth: data.Swap}
	if s.strides == nil {
		s.strides = shape.Strides(t.Size())
	}
	s.source = &source{reader: data.Source, remote: remote, low: s.offset, high: s.offset + int64(t.Size())}
	for axis, stride := range s.strides {
		reach := (shape[axis] - 1) * stride
		s.source.low += min(reach, 0)
		s.source.high += max(reach, 0)
	}
	if data.Check != nil {
		s.source.checks = []*check{{Check: *data.Check, reader: data.Source, remote: remote}}
	}
	return s
}

// FromBytes is an array of elements in C order. A single element is broadcast to the whole shape.
func FromBytes(t tensor.Type, shape tensor.Shape, elements []byte) Array {
	s := inCOrder(t, shape, bytes.NewReader(elements))
	s.source.uncounted = true
	if len(elements) == t.Size() {
		clear(s.strides)
	}
	return s
}

func inCOrder(t tensor.Type, shape tensor.Shape, reader io.ReaderAt) *stored {
	return &stored{described: described{typ: t, shape: shape}, source: &source{reader: reader}, strides: shape.Strides(t.Size())}
}

func (s *stored) view() tensor.View {
	return tensor.View{Offset: s.offset, Shape: s.shape, Strides: s.strides, Size: s.typ.Size()}
}

// as is another arrangement of the same bytes.
func (s *stored) as(view tensor.View) *stored {
	return &stored{
		described: described{typ: s.typ, shape: view.Shape},
		source:    s.source,
		offset:    view.Offset,
		strides:   view.Strides,
		swapWidth: s.swapWidth,
	}
}

// read fetches the box in runs, in the order of the source, and leaves any rearranging to the caller.
func (s *stored) read(w *worker, box Box) (tensor.View, error) {
	o := w.orientationOf(s.strides)
	wanted := o.turn(w, Box{Start: w.ints(len(s.shape))}.within(s.view(), box))
	r := w.runsOf(wanted, w.gapFor(s.source))
	if w.isDry() && w.dry.forLoad {
		got, err := s.fetch(w, wanted, r)
		return o.restore(w, got), err
	}
	if got, ok := s.viewLoaded(w, wanted, r); ok {
		return o.restore(w, got), nil
	}
	if got, ok := s.readMapped(w, wanted, r); ok {
		return o.restore(w, got), nil
	}
	if dense := wanted.Shape.Count() * int64(wanted.Size); r.total > 2*dense+sieveBytes {
		got, err := s.sieve(w, wanted)
		return o.restore(w, got), err
	}
	got, err := s.fetch(w, wanted, r)
	if s.source.once != nil {
		w.turnReads--
		if w.turnReads == 0 {
			w.releaseTurn()
		}
	}
	return o.restore(w, got), err
}

// gapFor gives the widest gap that is worth reading through. In a load, which is in memory, skipping one costs little.
func (w *worker) gapFor(s *source) int64 {
	if w.isDry() && isLoaded(s, w.dry.loaded) || w.load != nil && len(w.load.ranges[s]) > 0 {
		return cacheLine
	}
	return readGap
}

// runs describes the contiguous ranges of bytes that are read for a view of a source, whose strides descend.
type runs struct {
	outer         int     // the axes that step from one run to the next
	length, total int64   // of one run and of all, in bytes
	gaps          bool    // runs hold bytes that the view does not
	strides       []int64 // of the view, once the runs lie end to end
}

// runsOf merges a view's inner axes into one run for as long as that leaves gaps of at most gap bytes.
func (w *worker) runsOf(wanted tensor.View, gap int64) runs {
	r := runs{outer: len(wanted.Shape), length: int64(wanted.Size), strides: w.copyOf(wanted.Strides)}
	for ; r.outer > 0; r.outer-- {
		extent, stride := wanted.Shape[r.outer-1], wanted.Strides[r.outer-1]
		if extent > 1 && stride > r.length+gap {
			break
		}
		r.gaps = r.gaps || extent > 1 && stride != r.length
		r.length += (extent - 1) * stride
	}
	r.total = r.length
	for axis := r.outer - 1; axis >= 0; axis-- {
		r.strides[axis] = r.total
		r.total *= wanted.Shape[axis]
	}
	return r
}

// fetch reads the runs of a view into one buffer, end to end.
func (s *stored) fetch(w *worker, wanted tensor.View, r runs) (tensor.View, error) {
	got := tensor.View{Data: w.bytes(r.total), Shape: wanted.Shape, Strides: r.strides, Size: wanted.Size}
	if w.isDry() {
		s.noteReads(w, wanted, r, 1)
		return got, nil
	}
	rest := got.Data
	outer := r.outer
	count := int64(1)
	stride := int64(0)
	if outer > 0 {
		outer--
		count, stride = wanted.Shape[outer], wanted.Strides[outer]
	}
	err := w.eachOffset(wanted.Offset, wanted.Shape[:outer], wanted.Strides[:outer], func(offset int64) error {
		buffer := rest[:count*r.length]
		rest = rest[count*r.length:]
		return s.source.readRuns(w, buffer, r.length, offset, stride)
	})
	if err == nil && s.swapWidth > 1 {
		kernels.Swap(got.Data, got.Data, s.swapWidth)
	}
	return got, err
}

// noteReads is the dry run of fetching a view, in at least minCalls reads.
func (s *stored) noteReads(w *worker, wanted tensor.View, r runs, minCalls int64) {
	w.dry.noteRead(s.source, wanted.Offset, max(r.total/r.length, minCalls), r.total, r.gaps)
	if w.dry.load != nil {
		_ = w.eachOffset(wanted.Offset, wanted.Shape[:r.outer], wanted.Strides[:r.outer], func(offset int64) error {
			w.dry.load(s.source, offset, r.length)
			return nil
		})
	}
}

// sieve reads a view whose runs are mostly gaps. It reads sieveBytes at a time, and keeps only the elements.
func (s *stored) sieve(w *worker, wanted tensor.View) (tensor.View, error) {
	cellShape := w.cellThatFits(wanted, func(cell tensor.View) bool { return w.runsOf(cell, readGap).total <= sieveBytes })
	got := w.newView(wanted.Shape, wanted.Size)
	if w.isDry() {
		w.bytes(sieveBytes)
		s.noteReads(w, wanted, w.runsOf(wanted, readGap), cellsIn(wanted.Shape, cellShape))
		return got, nil
	}
	return got, w.copyCells(got, wanted, cellShape, func(view tensor.View) (tensor.View, error) {
		return s.fetch(w, view, w.runsOf(view, readGap))
	})
}

// cellThatFits halves a view, from its outermost axis, until it fits, and returns that shape.
func (w *worker) cellThatFits(view tensor.View, fits func(tensor.View) bool) tensor.Shape {
	view.Shape = w.copyOf(view.Shape)
	for axis := 0; axis < len(view.Shape) && !fits(view); {
		if view.Shape[axis] == 1 {
			axis++
		} else {
			view.Shape[axis] = halve(view.Shape[axis])
		}
	}
	return view.Shape
}

// copyCells cuts wanted, a view of a source, into cells of one shape. It has get bring each cell into memory, and copies
// it to its place in got.
func (w *worker) copyCells(got, wanted tensor.View, cellShape tensor.Shape, get func(tensor.View) (tensor.View, error)) error {
	whole := Box{w.ints(len(wanted.Shape)), wanted.Shape}
	start := w.mark()
	for i := range cellsIn(wanted.Shape, cellShape) {
		cell := w.cell(whole, cellShape, i)
		view, err := get(whole.within(wanted, cell))
		if err != nil {
			return err
		}
		if w.isInPlace(view) {
			layout.CopyCold(whole.within(got, cell), view)
		} else {
			layout.Copy(whole.within(got, cell), view)
		}
		w.rewind(start)
	}
	return nil
}

package engine

import (
	"bytes"
	"io"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/store"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// readGap is the widest gap that is cheaper to read through than to start another read after.
const readGap = 4096

// stored is a strided array in a file, in scratch space or in memory.
type stored struct {
	described
	source  *source
	offset  int64
	strides []int64
	swap    int
}

// Stored is an array whose elements lie where data says. Remote ones are dear to read in small pieces.
func Stored(t tensor.Type, shape tensor.Shape, data format.Data, remote bool) Array {
	s := &stored{described: described{t, shape}, offset: data.Offset, strides: data.Strides, swap: data.Swap}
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
		s.source.checks = []*check{{Check: *data.Check, reader: data.Source}}
	}
	return s
}

// FromBytes is an array of elements in C order. A single element stands for all.
func FromBytes(t tensor.Type, shape tensor.Shape, elements []byte) Array {
	s := inCOrder(t, shape, bytes.NewReader(elements))
	s.source.uncounted = true
	if len(elements) == t.Size() {
		clear(s.strides)
	}
	return s
}

func inCOrder(t tensor.Type, shape tensor.Shape, reader io.ReaderAt) *stored {
	return &stored{described: described{t, shape}, source: &source{reader: reader}, strides: shape.Strides(t.Size())}
}

func (s *stored) view() tensor.View {
	return tensor.View{Offset: s.offset, Shape: s.shape, Strides: s.strides, Size: s.typ.Size()}
}

// as is another arrangement of the same bytes.
func (s *stored) as(view tensor.View) *stored {
	return &stored{described{s.typ, view.Shape}, s.source, view.Offset, view.Strides, s.swap}
}

// read fetches the box in runs, in the order of the source, and leaves any rearranging to the caller.
func (s *stored) read(w *worker, box Box) (tensor.View, error) {
	o := w.orientationOf(s.strides)
	wanted := o.turn(w, Box{Start: w.ints(len(s.shape))}.within(s.view(), box))
	got := tensor.View{Shape: wanted.Shape, Strides: w.copyOf(wanted.Strides), Size: wanted.Size}

	run, gaps, outer := int64(got.Size), false, len(got.Shape)
	for ; outer > 0; outer-- {
		extent, stride := got.Shape[outer-1], got.Strides[outer-1]
		if extent > 1 && stride > run+readGap {
			break
		}
		gaps = gaps || extent > 1 && stride != run
		run += (extent - 1) * stride
	}
	total := run
	for axis := outer - 1; axis >= 0; axis-- {
		got.Strides[axis] = total
		total *= got.Shape[axis]
	}
	got.Data = w.bytes(total)
	if w.rehearsing() {
		w.rehearsal.noteRead(s.source, total/run, total, gaps)
		if file, local := s.source.reader.(store.CachedFile); local && w.rehearsal.prefetching {
			_ = w.eachOffset(wanted.Offset, wanted.Shape[:outer], wanted.Strides[:outer], func(offset int64) error {
				file.Prefetch(offset, run)
				return nil
			})
		}
		return o.restore(w, got), nil
	}

	rest, runs, stride := got.Data, int64(1), int64(0)
	if outer > 0 {
		outer--
		runs, stride = wanted.Shape[outer], wanted.Strides[outer]
	}
	err := w.eachOffset(wanted.Offset, wanted.Shape[:outer], wanted.Strides[:outer], func(offset int64) error {
		part := rest[:runs*run]
		rest = rest[runs*run:]
		return s.source.readRuns(w, part, run, offset, stride)
	})
	if s.source.once != nil {
		if w.turnReads--; w.turnReads == 0 {
			w.passTurn()
		}
	}
	if err == nil && s.swap > 1 {
		kernels.Swap(got.Data, got.Data, s.swap)
	}
	return o.restore(w, got), err
}

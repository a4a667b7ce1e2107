package engine

import (
	"context"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Destination is where an array's bytes go, in C order. Set At, InOrder or Chunks.
type Destination struct {
	At      io.WriterAt // gets each byte once, from many goroutines
	InOrder io.Writer
	Chunks  *format.ChunkedOutput
	// Box, if set, is all that is written. At gets it at the offsets that it has in the whole array. It must not cut the
	// files of Chunks.
	Box *Box
	// CRC, if set, receives the CRC-32 of the array. For a Box it gets that box's share: the XOR of all the shares is the
	// whole CRC.
	CRC *uint32
	// Last promises that these elements are not asked for again, so that a pipe need not keep them.
	Last bool
	// DiscardScales promises that no later pass needs the scales and zero points that this one measures, so they are not
	// kept.
	DiscardScales bool
	// Piece says that the array is a piece of a larger one, whose other pieces are written by other passes.
	Piece bool
	// Parameter says that the array is scales or zero points. Blockwise.Counting then does not run, since the pass that
	// writes the codes does the counting.
	Parameter bool
}

// Write computes an array.
func (s *Session) Write(ctx context.Context, a Array, to Destination) error {
	if done, err := s.writeCloned(ctx, a, to); done {
		return err
	}
	return s.compute(ctx, a, to)
}

// compute is Write as a pass.
func (s *Session) compute(ctx context.Context, a Array, to Destination) error {
	p := &pass{
		size:          a.Type().Size(),
		ordered:       to.InOrder != nil,
		last:          to.Last,
		discardScales: to.DiscardScales,
		partial:       to.Piece,
		inPieces:      to.Piece || to.Box != nil && to.InOrder != nil,
		directWrites:  store.WritesDirectly(to.At),
		anyTiles:      true,
	}
	if to.Box != nil && !to.Box.Shape.Equal(a.Shape()) {
		p.box = *to.Box
		p.partial = true
	} else if to.Chunks != nil {
		p.box = Whole(a.Shape())
	} else {
		a = inAnyShape(a)
		p.box = Whole(a.Shape())
		if p.ordered && !p.partial {
			// Writing out of order to scratch space may beat reading out of order.
			a = newSpillableArray(a)
		}
	}
	out := &sink{Destination: to, shape: a.Shape()}
	if to.CRC != nil {
		out.sum = &crcSum{end: Bytes(a)}
	}
	p.produce = func(w *worker, box Box) (tensor.View, error) {
		w.counting = !to.Parameter
		return a.read(w, box)
	}
	p.consume = func(w *worker, box Box, dense tensor.View) error {
		return w.scatter(dense, box, out.shape, func(run []byte, offset int64) error { return out.put(w, run, offset) })
	}
	if to.Chunks != nil {
		p.intoChunks(to.Chunks)
	} else if !p.ordered {
		p.to = out
	}
	err := s.run(ctx, p)
	if to.CRC != nil {
		*to.CRC = out.sum.value()
	}
	return err
}

// sink is a Destination being written.
type sink struct {
	Destination
	shape tensor.Shape
	sum   *crcSum
}

func (s *sink) put(w *worker, run []byte, offset int64) (err error) {
	if s.sum != nil {
		s.sum.add(run, offset)
	}
	w.bytesWritten += int64(len(run))
	if s.InOrder != nil {
		_, err = s.InOrder.Write(run)
	} else {
		_, err = s.At.WriteAt(run, offset)
	}
	return err
}

// offsetOf gives the position of an index in a C-order array of a shape.
func offsetOf(index, shape tensor.Shape) (offset int64) {
	for axis, extent := range shape {
		offset = offset*extent + index[axis]
	}
	return offset
}

// scatter hands out a dense box as the runs that it makes in a C-order array of a shape, with their byte offsets.
func (w *worker) scatter(dense tensor.View, box Box, shape tensor.Shape, put func(run []byte, offset int64) error) error {
	outer := outerAxes(box.Shape, shape)
	run := box.Shape[outer:].Count() * int64(dense.Size)
	if w.isDry() {
		runs := box.Shape[:outer].Count()
		w.dry.writeCalls += runs
		w.dry.writeBytes += runs * run
		return nil
	}
	rest := dense.Bytes()
	strides := w.stridesOf(shape, dense.Size)
	start := offsetOf(box.Start, shape) * int64(dense.Size)
	return w.eachOffset(start, box.Shape[:outer], strides[:outer], func(offset int64) error {
		data := rest[:run]
		rest = rest[run:]
		return put(data, offset)
	})
}

func writeTo(to io.WriterAt) func(run []byte, offset int64) error {
	return func(run []byte, offset int64) error {
		_, err := to.WriteAt(run, offset)
		return err
	}
}

package engine

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// storable is a node of the graph that may be computed in a pass of its own, and kept in scratch space. The planner does
// that when it is cheaper, or is the only way to fit a tile in memory.
type storable interface {
	storeCost() float64
	store(ctx context.Context, session *Session) error
	// decline says that this pass will run without storing the node. It reports whether all later passes must do so too.
	decline() (forGood bool)
}

// spill is an array that may be copied to scratch space.
type spill struct {
	described
	input    Array   // nil if the array can be read only from its copy
	contents []Array // one after another, they hold the elements in C order
	copied   *stored

	// For an array that is written in pieces, the first piece's pass decides for all of them whether it is copied.
	inPieces, declined bool
	piece              int64 // how many elements the first one has
}

// InPieces marks an array that is written in pieces, a pass for each. If each piece would read short runs of the input,
// the planner rearranges the whole array once, into scratch space.
func InPieces(a Array) Array {
	if s, ok := a.(*spill); ok && s.inPieces {
		return a
	}
	s := spillable(a)
	s.inPieces = true
	return s
}

func spillable(a Array) *spill {
	return &spill{described: described{a.Type(), a.Shape()}, input: a, contents: []Array{a}}
}

func (s *spill) read(w *worker, box Box) (tensor.View, error) {
	if s.inPieces && w.isDry() && !w.dry.worstCase && w.dry.load == nil {
		s.piece = box.Shape.Count()
	}
	switch {
	case s.copied != nil:
		return s.copied.read(w, box)
	case s.declined:
	case w.isDry() && w.dry.takesAsStored(s):
		return inCOrder(s.typ, s.shape, nil).read(w, box)
	case s.input == nil:
		w.dry.impossible = true
		return w.newView(box.Shape, s.typ.Size()), nil
	}
	return s.input.read(w, box)
}

func (s *spill) storeCost() float64 {
	if s.inPieces {
		return (passCost/float64(s.shape.Count()) + float64(s.typ.Size())*spillByteCost) * float64(s.piece) // this pass's share
	}
	return passCost + float64(Bytes(s))*spillByteCost
}

func (s *spill) decline() bool {
	s.declined = s.inPieces
	return s.declined
}

func (s *spill) store(ctx context.Context, session *Session) error {
	scratch := session.newFullScratch(Bytes(s))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(session.engine.Threads())
	offset := int64(0)
	for _, a := range s.contents {
		if r, ok := a.(*reshaped); ok {
			a = r.input
		}
		to := format.Section(scratch, offset, Bytes(a))
		group.Go(func() error { return session.Write(ctx, a, Destination{At: to}) })
		offset += Bytes(a)
	}
	err := group.Wait()
	if err == nil {
		s.copied = inCOrder(s.typ, s.shape, scratch)
	}
	return err
}

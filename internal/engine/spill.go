package engine

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// spillable is a node of the graph that can be spilled: computed in a separate pass, and kept in scratch space. The tile
// planner does that when it is cheaper, or is the only way to fit a tile in memory.
type spillable interface {
	// spillCost estimates the time that spill would take, in the units of cost.go.
	spillCost() float64
	spill(ctx context.Context, session *Session) error
	// declineSpill tells the node that this pass will run without spilling it. It reports whether that decision is
	// permanent, so that no later pass will spill the node either.
	declineSpill() (permanent bool)
}

// spillableArray reads its input until it is spilled, and from then on reads the copy in scratch space.
type spillableArray struct {
	described
	input    Array   // nil if the array can be read only from its copy
	contents []Array // one after another, they hold the elements in C order
	copied   *stored
	// inputCost is what computing the input costs, for an array that is much smaller than what it is computed from.
	inputCost float64

	// For an array that is written in pieces, the first piece's pass decides for all of them whether it is copied.
	inPieces, declined bool
	pieceElements      int64 // the size of the first piece
}

// InPieces marks an array that is written in pieces, such as the files of a split, with a pass for each. If each piece
// would read short runs of the input, the tile planner spills the whole array once, rearranged.
func InPieces(a Array) Array {
	if s, ok := a.(*spillableArray); ok && s.inPieces {
		return a
	}
	s := newSpillableArray(a)
	s.inPieces = true
	return s
}

func newSpillableArray(a Array) *spillableArray {
	return &spillableArray{described: described{typ: a.Type(), shape: a.Shape()}, input: a, contents: []Array{a}}
}

func (s *spillableArray) read(w *worker, box Box) (tensor.View, error) {
	if s.inPieces && w.isDry() && !w.dry.worstCase && !w.dry.forLoad {
		s.pieceElements = box.Shape.Count()
	}
	switch {
	case s.copied != nil:
		return s.copied.read(w, box)
	case s.declined:
		return s.input.read(w, box)
	case w.isDry() && w.dry.assumesSpilled(s):
		return inCOrder(s.typ, s.shape, nil).read(w, box)
	case w.isDry():
		w.dry.noteSpillCandidate(s)
	}
	if s.input == nil {
		w.dry.impossible = true
		return w.newView(box.Shape, s.typ.Size()), nil
	}
	return s.input.read(w, box)
}

func (s *spillableArray) spillCost() float64 {
	if s.inPieces {
		// The pieces share the cost, so this pass is charged only for the elements of one piece.
		perElement := passCost/float64(s.shape.Count()) + float64(s.typ.Size())*spillByteCost
		return perElement * float64(s.pieceElements)
	}
	return passCost + s.inputCost + float64(Bytes(s))*spillByteCost
}

func (s *spillableArray) declineSpill() bool {
	s.declined = s.inPieces
	return s.declined
}

func (s *spillableArray) spill(ctx context.Context, session *Session) error {
	scratch := session.newFullScratch(Bytes(s))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(session.engine.Threads())
	offset := int64(0)
	for _, a := range s.contents {
		if r, ok := a.(*reshaped); ok {
			a = r.input // a reshape does not change the bytes in C order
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

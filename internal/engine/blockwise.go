package engine

import (
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Blockwise is an operation on each value with up to two parameters of the block that it lies in.
type Blockwise[T Float] struct {
	Block tensor.Shape
	// First and Second are the parameters, with one entry for each block. Second may be nil.
	First, Second Array
	To            tensor.Type
	Kernel        BlockKernel[T]
	// Stored, if set, does what Kernel does, but gets the bytes of the values. That saves converting them to T.
	Stored func(dst, x []byte, first, second []T, group int) (bad int)
	// Counting, if set, is a Kernel that also counts something. So that no value is counted twice, it runs only
	// in the passes that write the result, and not in the passes that only measure it.
	Counting BlockKernel[T]
	Fault    Fault
}

// BlockKernel fills dst from x, of which value i has the parameters first[i/group] and second[i/group].
// It returns the index of a value that it refuses, or -1.
type BlockKernel[T Float] func(dst []byte, x, first, second []T, group int) (bad int)

type blockwise[T Float] struct {
	described
	input Array
	widen *kernels.Cast
	how   Blockwise[T]
}

// MapBlocks applies an operation to a numeric array. Values and parameters are converted to T first.
func MapBlocks[T Float](a Array, how Blockwise[T]) Array {
	how.First = Convert(how.First, floatType[T]())
	if how.Second != nil {
		how.Second = Convert(how.Second, floatType[T]())
	}
	return &blockwise[T]{described: described{typ: how.To, shape: a.Shape()}, input: a, widen: widener[T](a.Type()), how: how}
}

func (b *blockwise[T]) read(w *worker, box Box) (tensor.View, error) {
	// Read the parameters first. If they must be measured, that reads whole blocks of the input, and the read of the box
	// below then reuses those values.
	blocks := w.blocksOver(box, b.how.Block, b.shape)
	var views [2]tensor.View
	for which, parameter := range [2]Array{b.how.First, b.how.Second} {
		if parameter == nil {
			continue
		}
		var err error
		if views[which], err = w.readParameter(parameter, blocks); err != nil {
			return tensor.View{}, err
		}
	}
	input, err := b.input.read(w, box)
	if err != nil {
		return input, err
	}
	size := b.typ.Size()
	input, o := w.flatten(input, size)
	var parameters [2][]T
	for which, view := range views {
		if view.Size == 0 {
			continue
		}
		view = w.dense(o.turn(w, view))
		if !w.isDry() {
			parameters[which] = tensor.As[T](view.Bytes())
		}
	}
	var walk blockWalk[T]
	walk.start(w, input, b.widen, o, box, b.how.Block)
	result := w.newView(input.Shape, size)
	if w.isDry() {
		return o.restore(w, result), nil
	}
	counting := w.counting && b.how.Counting != nil
	stored := !counting && b.how.Stored != nil
	walk.once = counting
	if stored {
		walk.longest = storedValues
	}
	bad := walk.apply(parameters, func(at, n int, first, second []T, group int) int {
		dst := result.Data[at*size : (at+n)*size]
		switch {
		case counting:
			return b.how.Counting(dst, walk.widened(at, n), first, second, group)
		case stored:
			return b.how.Stored(dst, walk.stored(at, n), first, second, group)
		}
		return b.how.Kernel(dst, walk.widened(at, n), first, second, group)
	})
	if bad >= 0 {
		return result, b.how.Fault(o.index(box, int64(bad)), valueAt(b.input.Type(), input, bad))
	}
	return o.restore(w, result), nil
}

func (w *worker) readParameter(parameter Array, blocks Box) (tensor.View, error) {
	if !w.isDry() {
		return parameter.read(w, blocks)
	}
	return w.dry.reading(true, func() (tensor.View, error) { return parameter.read(w, blocks) })
}

package stages

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/tensor"
)

// Tensor is a tensor as a stage of the caller's own sees it. Its methods change it in place, and read no data:
// they say how its elements are to be computed when the output is written.
//
// The scales of a quantized tensor follow its codes, and the other columns of a table follow its rows.
// A change that they cannot follow is an error.
type Tensor struct {
	lazy *lazy.Tensor
	// position is the index, among the tensors given to an AllTensors stage, of the one that this was made from.
	position int
	// inTable is set for a column that an AllTensors stage was given. It will get the rows picked in any other.
	inTable bool
}

// fromAnotherFile is the position of a tensor that came from Step.Open.
const fromAnotherFile = -1

// Name is the tensor's name. In a format without names, such as npy, it is the file's name without its extension.
func (t *Tensor) Name() string { return t.lazy.Name }

// Type is the type of the values, or of the codes if the tensor is quantized.
func (t *Tensor) Type() tensor.Type { return t.lazy.Type() }

// Shape gives a copy of the tensor's shape.
func (t *Tensor) Shape() tensor.Shape { return t.lazy.Shape().Clone() }

// Rename gives the tensor another name.
func (t *Tensor) Rename(name string) error {
	if name == "" {
		return errEmptyName
	}
	t.lazy.Name = name
	return nil
}

// Copy gives a tensor with the same name and elements, which can be changed without changing t.
func (t *Tensor) Copy() *Tensor { return &Tensor{lazy: t.lazy.Copy(), position: t.position} }

// Pick keeps a range of indices along one axis. A negative axis counts from the end.
func (t *Tensor) Pick(axis int, indices tensor.Range) error {
	shape := t.lazy.Shape()
	axis, err := shape.Axis(axis)
	if err != nil {
		return err
	}
	switch {
	case !indices.Within(shape[axis]):
		return fmt.Errorf("%d indices from %d in steps of %d do not fit axis %d of shape %v",
			indices.Count, indices.Start, indices.Step, axis, shape)
	case indices.Count == 0:
		indices = tensor.All(0)
	case indices.Count == 1:
		indices.Step = 1
	}
	ranges := engine.AllOf(shape)
	ranges[axis] = indices
	return t.lazy.Pick(ranges)
}

// Transpose permutes the axes as the stage [Transpose] does. With no arguments, it reverses their order.
func (t *Tensor) Transpose(axes ...int) error { return (&Transpose{Axes: axes}).apply(nil, t.lazy) }

// Reshape changes the shape as the stage [Reshape] does. One extent may be -1.
func (t *Tensor) Reshape(shape ...int64) error {
	stage := Reshape{Shape: tensor.Shape(shape).Clone()}
	if err := stage.check(); err != nil {
		return err
	}
	return stage.apply(nil, t.lazy)
}

// Map replaces each value with a float32 that is computed from it. A quantized tensor is dequantized first.
//
// The function fills dst from x, which has the same length, and must not change or keep x. It is called
// from many goroutines, on pieces of the tensor in no set order, and may get a value more than once.
func (t *Tensor) Map(function func(dst, x []float32)) error { return mapValues(t.lazy, function) }

func mapValues(t *lazy.Tensor, function func(dst, x []float32)) error {
	values, err := callersValues(t)
	if err != nil {
		return err
	}
	t.SetValues(engine.Map(values, tensor.Float32, func(dst, src []byte) int {
		function(tensor.As[float32](dst), tensor.As[float32](src))
		return -1
	}, nil))
	return nil
}

// callersValues gives t's values as float32, in memory that is safe to hand to the caller's code.
func callersValues(t *lazy.Tensor) (engine.Array, error) {
	values, err := t.Values()
	if err != nil {
		return nil, err
	}
	return engine.Detached(engine.Convert(values, tensor.Float32)), nil
}

// MapWith is like [Tensor.Map] for a function of two tensors: x holds values of t, and y the matching values
// of other, which is broadcast to t's shape as in NumPy. It does not change other.
func (t *Tensor) MapWith(other *Tensor, function func(dst, x, y []float32)) error {
	if t.inTable && other.inTable && !t.lazy.HasSameRows(other.lazy) {
		return fmt.Errorf("columns %q and %q hold different rows until the stage ends; "+
			"pick the rows in a stage of their own, or in a Copy that the stage does not return", t.Name(), other.Name())
	}
	shape := t.lazy.Shape()
	padded, ok := broadcastShape(other.lazy.Shape(), shape)
	if !ok {
		return fmt.Errorf("%q has shape %v, which does not broadcast to shape %v", other.Name(), other.Shape(), shape)
	}
	x, err := callersValues(t.lazy)
	if err != nil {
		return err
	}
	y, err := callersValues(other.lazy)
	if err != nil {
		return fmt.Errorf("%q: %w", other.Name(), err)
	}
	// With blocks of one element, each value of y is the parameter of one value of x.
	t.lazy.SetValues(engine.MapBlocks(x, engine.Blockwise[float32]{
		Block: ones(len(shape)), First: lazy.Broadcast(engine.Reshape(y, padded), shape), To: tensor.Float32,
		Kernel: func(dst []byte, x, y, _ []float32, group int) int {
			results := tensor.As[float32](dst)
			if group == 1 {
				function(results, x, y[:len(x)])
				return -1
			}
			for i := range x { // the engine is free to give one parameter for a run of values
				function(results[i:i+1], x[i:i+1], y[i/group:][:1])
			}
			return -1
		},
	}))
	return nil
}

// Concat gives a new tensor that joins others along axis 0, for an [AllTensors] stage to return.
// They must have the same type, and the same shape after axis 0. It has the first one's name.
func Concat(tensors ...*Tensor) (*Tensor, error) {
	if len(tensors) == 0 {
		return nil, errors.New("there are no tensors to concatenate")
	}
	if slices.ContainsFunc(tensors, func(t *Tensor) bool { return len(t.lazy.Shape()) == 0 }) {
		return nil, errors.New("a scalar has no axis 0 to concatenate along; reshape it first")
	}
	first := tensors[0]
	sources := make([]*lazy.Tensor, len(tensors))
	for i, t := range tensors {
		if err := lazy.Joinable(first.lazy, t.lazy, false); err != nil {
			return nil, fmt.Errorf("%q cannot follow %q: %w", t.Name(), first.Name(), err)
		}
		sources[i] = t.lazy
	}
	joined, err := lazy.Join(sources, false)
	if err != nil {
		return nil, err
	}
	return &Tensor{lazy: joined, position: first.position}, nil
}

package stages

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/tensor"
)

// Parameter is a number, a list of numbers or the path of a .npy file. The zero value means "not given".
type Parameter struct {
	Values []float64    // in C order
	Shape  tensor.Shape // of nested lists; nil for a number or a flat list
	Path   string
}

// Values is a Parameter of the given numbers.
func Values(values ...float64) Parameter { return Parameter{Values: values} }

// Given reports whether the user set p.
func (p Parameter) Given() bool { return p.Values != nil || p.Path != "" }

// rule says which values a parameter may have, and which type it is converted to.
type rule struct {
	name    string
	to      tensor.Type
	allowed string
	allows  func(float64) bool
}

func (r rule) firstBad(values []float64) int {
	return slices.IndexFunc(values, func(x float64) bool { return !r.allows(x) })
}

// enforce converts the numbers in the file at path, and checks them as they are read.
func (r rule) enforce(step *runner.Step, t *lazy.Tensor, a engine.Array, path string) engine.Array {
	checked := engine.Map(engine.Convert(a, tensor.Float64), tensor.Float64, func(dst, src []byte) int {
		copy(dst, src)
		return r.firstBad(tensor.As[float64](src))
	}, step.Fault(t, func(index tensor.Shape, value string) error {
		return fmt.Errorf("%s is %s at %v of %s; it must be %s", r.name, value, index, path, r.allowed)
	}))
	return engine.Convert(checked, r.to)
}

// load gives p as a lazy array of the shape that it was written in. Numbers are checked now, and a file as it is read.
func (p Parameter) load(step *runner.Step, t *lazy.Tensor, r rule) (engine.Array, error) {
	if p.Path == "" {
		if bad := r.firstBad(p.Values); bad >= 0 {
			return nil, fmt.Errorf("%s is %v; it must be %s", r.name, p.Values[bad], r.allowed)
		}
		shape := p.Shape
		if shape.Count() != int64(len(p.Values)) {
			shape = tensor.Shape{int64(len(p.Values))}
		}
		return engine.Convert(engine.FromBytes(tensor.Float64, shape, tensor.AsBytes(p.Values)), r.to), nil
	}
	file, err := step.Open(p.Path, true)
	if err != nil {
		return nil, err
	}
	loaded, err := hf.Load(file.Tensors[0], file.Remote).Values()
	if err != nil {
		return nil, err
	}
	if !loaded.Type().IsNumeric() {
		return nil, fmt.Errorf("%s %s holds %q, not numbers", r.name, p.Path, loaded.Type())
	}
	return r.enforce(step, t, loaded, p.Path), nil
}

// array gives p in the shape of a grid of quantization blocks, with one entry for each.
func (p Parameter) array(step *runner.Step, t *lazy.Tensor, grid tensor.Shape, r rule) (engine.Array, error) {
	a, err := p.load(step, t, r)
	if err != nil {
		return nil, err
	}
	have := a.Shape()
	switch {
	case have.Count() == 1:
		return lazy.Broadcast(engine.Reshape(a, grid.Grid(grid)), grid), nil
	case fills(have, grid):
		return engine.Reshape(a, grid), nil
	case grid.Count() == 1:
		return nil, fmt.Errorf("%s has shape %v, and one is needed; say with axis, group or block what each belongs to%s",
			r.name, have, axisHint(have, t.Shape()))
	}
	return nil, fmt.Errorf("%s has shape %v, and shape %v needs %v, or a single number%s",
		r.name, have, t.Shape(), grid, axisHint(have, t.Shape()))
}

// fills reports whether a parameter of shape have can be reshaped to grid without changing which axis it runs along:
// [3] and [3, 1] fill the grid [3, 1], and [1, 3] does not.
func fills(have, grid tensor.Shape) bool {
	if len(have) == len(grid) {
		return have.Equal(grid)
	}
	return have.Count() == grid.Count() && (len(have) == 1 || squeezed(have).Equal(squeezed(grid)))
}

// axisHint gives an ending for an error that suggests the axes that a parameter would fit, if there are any.
func axisHint(have, shape tensor.Shape) string {
	var options []string
	for axis := range shape {
		if fills(have, along(shape, axis)) {
			options = append(options, fmt.Sprintf("axis: %d", axis))
		}
	}
	if options == nil {
		return ""
	}
	return "; it fits " + strings.Join(options, " or ")
}

// along is the shape of a parameter with one entry for each index of an axis.
func along(shape tensor.Shape, axis int) tensor.Shape {
	grid := ones(len(shape))
	grid[axis] = shape[axis]
	return grid
}

func squeezed(shape tensor.Shape) tensor.Shape {
	return slices.DeleteFunc(shape.Clone(), func(extent int64) bool { return extent == 1 })
}

func ones(rank int) tensor.Shape { return slices.Repeat(tensor.Shape{1}, rank) }

// broadcastShape gives have the rank of shape, by adding or dropping leading extents of 1,
// and reports whether NumPy would broadcast the result to shape.
func broadcastShape(have, shape tensor.Shape) (padded tensor.Shape, ok bool) {
	padded = append(ones(len(shape)), have...)[len(have):]
	fits := func(given, extent int64) bool { return given == 1 || given == extent }
	return padded, padded.Count() == have.Count() && slices.EqualFunc(padded, shape, fits)
}

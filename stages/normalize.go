package stages

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Normalize computes (x - mean) / std, or scales rows to unit length.
type Normalize struct {
	Mean  Parameter `yaml:"mean" short:"ambiguous" help:"a number, or a list or .npy file with one entry for each index of axis; 0 by default"`
	Std   Parameter `yaml:"std" short:"ambiguous" help:"like mean; 1 by default"`
	Like  Path      `yaml:"like" help:"a file from tproc stats --output, which gives mean, std and axis"`
	Axis  *int      `yaml:"axis" help:"the axis that lists run along; by default the last, or that of like"`
	Norm  Norm      `yaml:"norm" short:"yes" help:"scale rows along the last axis to unit length, in place of the other options"`
	Scope `yaml:",inline"`
}

// Name is "normalize".
func (*Normalize) Name() string { return "normalize" }

func (n *Normalize) define() (runner.Definition, error) {
	return runner.Definition{Apply: n.apply, ReadsOnce: n.Norm == ""}, n.check()
}

// Norm names a way to measure the length of a vector.
type Norm string

// L2 is the Euclidean length.
const L2 Norm = "l2"

// Choices lists the norms.
func (Norm) Choices() []string { return []string{string(L2)} }

func (n *Normalize) check() error {
	switch affine := n.Mean.Given() || n.Std.Given(); {
	case n.Like != "" && (affine || n.Norm != ""):
		return errors.New("like gives the mean and the std; leave out mean, std and norm, or use two stages")
	case n.Like != "":
		return checkLike(n.Like)
	case n.Norm == "" && !affine:
		return errors.New("needs mean and std, like, or norm: l2")
	case n.Norm != "" && affine:
		return errors.New("give norm, or mean and std, but not both; two stages can do both")
	}
	return oneOf("norm", n.Norm)
}

// apply computes in float32, unless the values are float64.
func (n *Normalize) apply(step *runner.Step, t *lazy.Tensor) error {
	values, err := t.Values()
	if err != nil {
		return err
	}
	shape := values.Shape()
	axis := len(shape) - 1
	if n.Axis != nil && n.Like == "" {
		if axis, err = shape.Axis(*n.Axis); err != nil {
			return err
		}
	}
	wide := values.Type() == tensor.Float64
	isNumberColumn := t.Column != nil && len(shape) == 1
	switch {
	case n.Norm != "" && isNumberColumn && n.Only == nil && (!step.File.HasOneTensor() || !values.Type().IsFloat()):
		return errors.New("the column has one number a row, so norm would work down all of it, and not along the rows; " +
			"if that is meant, name it with only")
	case n.Norm != "" && (axis < 0 || axis != len(shape)-1):
		return fmt.Errorf("norm works along the last axis, which is not axis %d of shape %v", max(axis, 0), shape)
	case n.Norm != "" && wide:
		values = unitRows(values, kernels.UnitRows64, kernels.SumSquares64)
	case n.Norm != "":
		values = unitRows(engine.Convert(values, tensor.Float32), kernels.UnitRows, kernels.SumSquares)
	case wide:
		values, err = standardize(n, step, t, values, axis, tensor.Float64, kernels.Normalize64)
	default:
		values, err = standardize(n, step, t, values, axis, tensor.Float32, kernels.Normalize)
	}
	if err == nil {
		t.SetValues(values)
		t.Rescaled = true
	}
	return err
}

// standardize computes (values - mean) / std in the float type T.
func standardize[T engine.Float](
	n *Normalize, step *runner.Step, t *lazy.Tensor, values engine.Array, axis int, to tensor.Type,
	kernel func(dst, x, mean, std []T, group int),
) (engine.Array, error) {
	finite := func(x float64) bool { return math.Abs(float64(T(x))) <= math.MaxFloat64 }
	divisor := func(x float64) bool { return finite(x) && T(x) != 0 }
	means, stds, err := n.parameters(step, t, axis, rule{"mean", to, "finite", finite}, rule{"std", to, "finite and not zero", divisor})
	if err != nil {
		return nil, err
	}
	block := values.Shape().Clone()
	for i := range block {
		if means.Shape()[i] != 1 || stds.Shape()[i] != 1 {
			block[i] = 1
		}
	}
	grid := values.Shape().Grid(block)
	means, stds = lazy.Broadcast(means, grid), lazy.Broadcast(stds, grid)
	if err := checkPrecision(step, values.Type(), means, stds); err != nil {
		return nil, err
	}
	return engine.MapBlocks(values, engine.Blockwise[T]{
		Block: block, First: means, Second: stds, To: to,
		Kernel: func(dst []byte, x, mean, std []T, group int) int {
			kernel(tensor.As[T](dst), x, mean, std, group)
			return -1
		},
	}), nil
}

// checkPrecision refuses integers that float32 would round by a noticeable part of their std, as it would timestamps.
func checkPrecision(step *runner.Step, typ tensor.Type, means, stds engine.Array) error {
	const exactInFloat32, mostError, mostChecked = 1 << 24, 1e-3, 1 << 20
	if count := means.Shape().Count(); !typ.IsInteger() || typ.Size() < 4 || count == 0 || count > mostChecked {
		return nil
	}
	meanBytes, meanErr := step.Load(means)
	stdBytes, stdErr := step.Load(stds)
	if err := cmp.Or(meanErr, stdErr); err != nil {
		return err
	}
	for i, mean := range tensor.As[float32](meanBytes) {
		size, std := math.Abs(float64(mean)), math.Abs(float64(tensor.As[float32](stdBytes)[i]))
		if size > exactInFloat32 && size/exactInFloat32 > mostError*std {
			return fmt.Errorf("it works in float32, which is too coarse for integers near %g with a std of %g; cast to float64 first", mean, std)
		}
	}
	return nil
}

// parameters gives the mean and the std, with the rank of t.
func (n *Normalize) parameters(step *runner.Step, t *lazy.Tensor, axis int, forMean, forStd rule) (means, stds engine.Array, err error) {
	if n.Like != "" && t.Shape().Count() > 0 { // the shape of an empty shard may be a mere default
		return n.fromStatistics(step, t, forMean, forStd)
	}
	mean, std := n.Mean, n.Std
	if !mean.Given() {
		mean = Values(0)
	}
	if !std.Given() {
		std = Values(1)
	}
	if means, err = n.aligned(step, t, mean, axis, forMean); err != nil {
		return nil, nil, err
	}
	stds, err = n.aligned(step, t, std, axis, forStd)
	return means, stds, err
}

// aligned gives a parameter the rank of t: along the axis if the user gave one, and else as NumPy broadcasts.
func (n *Normalize) aligned(step *runner.Step, t *lazy.Tensor, p Parameter, axis int, r rule) (engine.Array, error) {
	a, err := p.load(step, t, r)
	if err != nil {
		return nil, err
	}
	have, shape := a.Shape(), t.Shape()
	if n.Axis != nil && have.Count() != 1 {
		grid := along(shape, axis)
		if !fills(have, grid) {
			return nil, fmt.Errorf("%s has shape %v, and axis %d of shape %v needs %v, or a single number%s",
				r.name, have, axis, shape, grid, axisHint(have, shape))
		}
		return engine.Reshape(a, grid), nil
	}
	padded, ok := broadcastShape(have, shape)
	if !ok {
		return nil, fmt.Errorf("%s has shape %v, which does not broadcast to shape %v%s", r.name, have, shape, axisHint(have, shape))
	}
	return engine.Reshape(a, padded), nil
}

// longestRow is the most values that are normalized in one piece; the smallest worker can hold them.
const longestRow = 8 * kernels.SumChunk

// unitRows scales each row to unit length. A row that is too long for one tile is summed in chunks first.
func unitRows[T engine.Float](values engine.Array, whole func(dst, x []T, row int), sumSquares func(x []T) float64) engine.Array {
	row := values.Shape().Last()
	if row <= longestRow {
		return engine.Regroup(engine.Reusable(values), engine.Regrouping{
			In: row, Out: row, To: values.Type(), Length: row,
			Kernel: func(dst, src []byte, row, _ int) int {
				whole(tensor.As[T](dst), tensor.As[T](src), row)
				return -1
			},
		})
	}
	// The whole-row kernel adds the same chunks in the same order, so the result has the same bits.
	chunks := sumRuns(values, kernels.SumChunk, sumSquares)
	sums := sumRuns(chunks, chunks.Shape().Last(), func(terms []float64) (sum float64) {
		for _, term := range terms {
			sum += term
		}
		return sum
	})
	block := ones(len(values.Shape()))
	block[len(block)-1] = row
	return engine.Convert(engine.MapBlocks(values, engine.Blockwise[float64]{
		Block: block, First: sums, To: tensor.Float64,
		Kernel: func(dst []byte, x, sums, _ []float64, group int) int {
			for i, sum := range sums {
				from, to := i*group, min((i+1)*group, len(x))
				kernels.DivideByNorm64(tensor.As[float64](dst)[from:to], x[from:to], sum)
			}
			return -1
		},
	}), values.Type())
}

// sumRuns reduces each run of that many elements along the last axis to one float64.
func sumRuns[T engine.Float](values engine.Array, run int64, sum func([]T) float64) engine.Array {
	return engine.Reusable(engine.Regroup(values, engine.Regrouping{
		In: run, Out: 1, To: tensor.Float64, Length: tensor.CeilDiv(values.Shape().Last(), run),
		Kernel: func(dst, src []byte, row, _ int) int {
			sums := tensor.As[float64](dst)[:0]
			for values := range slices.Chunk(tensor.As[T](src), row) {
				for chunk := range slices.Chunk(values, int(run)) {
					sums = append(sums, sum(chunk))
				}
			}
			return -1
		},
	}))
}

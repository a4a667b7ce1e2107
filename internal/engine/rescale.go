package engine

import (
	"slices"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// squaresChunk fixes the order in which a row's squares are added: kernels.SumSquares64 adds each run of so many, and
// those sums are added from first to last. It is short, so that a tile can hold a run of each of many rows.
const squaresChunk = 256

// rescaled is a float64 matrix whose rows are scaled to given Euclidean norms, and then rounded.
type rescaled struct {
	described
	values     Array
	row        tensor.Shape // the block of values that share a norm
	norms      Array        // [m, 1], as are the sums
	sumSquares Array
	kernel     *kernels.Rescale
	fault      Fault
}

// rescaleRows measures the rows inside each tile. If whole rows are too long, or lie across the file, the tile planner
// spills their sums, which takes one more pass over the values at about passCost.
func rescaleRows(values, norms Array, to tensor.Type, passCost float64, fault Fault) Array {
	shape := values.Shape()
	values = &remembered{values}
	sumRuns := func(a Array, run int64, sum func([]float64) float64) Array {
		sums := newSpillableArray(Regroup(a, Regrouping{
			In: run, Out: 1, To: tensor.Float64, Length: tensor.CeilDiv(a.Shape()[1], run), Kernel: runsSummedBy(sum, int(run)),
		}))
		sums.inputCost = passCost
		return sums
	}
	chunks := sumRuns(values, squaresChunk, kernels.SumSquares64)
	return &rescaled{
		described:  described{typ: to, shape: shape},
		values:     values,
		row:        tensor.Shape{1, shape[1]},
		norms:      Convert(Reshape(norms, tensor.Shape{shape[0], 1}), tensor.Float64),
		sumSquares: sumRuns(chunks, chunks.Shape()[1], sumInOrder),
		kernel:     kernels.NewRescale(to),
		fault:      fault,
	}
}

// runsSummedBy is a Regrouping's kernel for float64s.
func runsSummedBy(sum func([]float64) float64, length int) func(dst, src []byte, rowIn, rowOut int) int {
	return func(dst, src []byte, rowIn, _ int) int {
		sums := tensor.As[float64](dst)[:0]
		for row := range slices.Chunk(tensor.As[float64](src), rowIn) {
			for run := range slices.Chunk(row, length) {
				sums = append(sums, sum(run))
			}
		}
		return -1
	}
}

func sumInOrder(x []float64) (sum float64) {
	for _, v := range x {
		sum += v
	}
	return sum
}

func (r *rescaled) read(w *worker, box Box) (tensor.View, error) {
	// Read the sums first. If they must be measured, the read of the box then reuses those values.
	rows := w.blocksOver(box, r.row, r.shape)
	view, err := r.sumSquares.read(w, rows)
	if err != nil {
		return view, err
	}
	sums := w.float64sOf(view)
	norms, err := w.readFloat64s(r.norms, rows)
	if err != nil {
		return view, err
	}
	if view, err = r.values.read(w, box); err != nil {
		return view, err
	}
	values := w.float64sOf(view)
	result := w.newView(box.Shape, r.typ.Size())
	columns := int(box.Shape[1])
	for i, sum := range sums {
		first := i * columns
		if refusal := r.kernel.Apply(result.Data[first*result.Size:], values[first:][:columns], norms[i], sum); refusal != nil {
			return result, r.fault.of(box.Index(int64(first+refusal.Index)), refusal)
		}
	}
	return result, nil
}

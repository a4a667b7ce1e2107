package engine

import (
	"slices"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// meanBatch is how many inputs of a mean a tile holds at once. With more inputs, it keeps running sums between batches.
const meanBatch = 4

type mean struct {
	described
	inputs []Array
	kernel *kernels.Mean
	fault  Fault
}

// Mean averages one or more arrays element by element, as kernels.Mean defines it. They must have the same shape, and the
// same type: float16, bfloat16, float32 or float64. Nil weights are equal. Otherwise kernels.SumWeights of them must be
// finite and not zero. Fault gets the index and the unrounded result where finite elements overflow.
func Mean(arrays []Array, weights []float64, fault Fault) Array {
	if weights == nil {
		weights = slices.Repeat([]float64{1}, len(arrays))
	}
	typ := arrays[0].Type()
	kernel := kernels.NewMean(typ, weights)
	return &mean{described: described{typ: typ, shape: arrays[0].Shape()}, inputs: arrays, kernel: kernel, fault: fault}
}

// meanTile is a tile of a mean while its inputs are added.
type meanTile struct {
	*mean
	box    Box
	order  orientation // in which the first input lies, and in which the others are put
	first  tensor.View
	sums   []float64
	result tensor.View
	groups grouping
}

func (m *mean) read(w *worker, box Box) (tensor.View, error) {
	t := meanTile{mean: m, box: box, groups: w.dry.startGroups()}
	first, err := t.readInput(w, 0)
	if err != nil {
		return first, err
	}
	t.first, t.order = w.flatten(first, first.Size)
	if len(m.inputs) > meanBatch {
		t.sums = tensor.As[float64](w.bytes(box.Shape.Count() * float64Size))
	}
	t.result = w.newView(t.first.Shape, first.Size)
	for next := 0; next < len(m.inputs) && err == nil; next += meanBatch {
		w.withTemporaries(func() { err = t.addBatch(w, next, min(next+meanBatch, len(m.inputs))) })
	}
	t.groups.end()
	return t.order.restore(w, t.result), err
}

func (t *meanTile) readInput(w *worker, input int) (tensor.View, error) {
	view, err := t.inputs[input].read(w, t.box)
	t.groups.endInput()
	return view, err
}

// addBatch adds the inputs [first, end).
func (t *meanTile) addBatch(w *worker, first, end int) error {
	batch := make([][]byte, 0, meanBatch)
	for input := first; input < end; input++ {
		dense := t.first
		if input > 0 {
			view, err := t.readInput(w, input)
			if err != nil {
				return err
			}
			dense = w.dense(t.order.turn(w, view))
		}
		if !w.isDry() {
			batch = append(batch, dense.Bytes())
		}
	}
	if w.isDry() {
		return nil
	}
	if refusal := t.kernel.Add(t.result.Data, t.sums, first, batch); refusal != nil {
		return t.fault.of(t.order.index(t.box, int64(refusal.Index)), refusal)
	}
	return nil
}

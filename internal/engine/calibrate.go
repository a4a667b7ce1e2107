package engine

import (
	"sync"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// float32Size is the bytes of a scale, or of one end of a range.
const float32Size = 4

// Calibration is the quantization parameters of an array. To calibrate is to measure the lowest and highest value of each
// block, and to choose a scale and a zero point that cover that range.
type Calibration struct {
	// Values equals the array that was measured. Quantizing Values, and not the original, lets a tile read its input only
	// once.
	Values Array
	// Scale and Zero have one entry a block. The scales are Float32, and the zero points have the codes' container type.
	Scale, Zero Array
}

// calibration computes scales and zero points. If a tile can hold whole blocks, they are measured inside the tile that
// needs them, and kept in scratch space for the pass that writes them. Otherwise measuring takes a separate pass.
type calibration struct {
	values    Array
	block     tensor.Shape
	widen     *kernels.Cast
	quantizer *kernels.Quantizer
	narrow    *kernels.Cast // from float32 to the type of the zero points; nil if they are symmetric
	fault     func(block tensor.Shape) error
	results   []*calibrated // the scales and, unless they are symmetric, the zero points; as in the pairs below

	orderAndCostOnce sync.Once   // see findOrderAndCost
	order            orientation // the order in which the values are stored
	passCost         float64     // of measuring in a separate pass

	scratch [2]store.Scratch
	kept    [2]*stored // the parameters that have been measured, as they lie in scratch
	keptBox *Box       // the blocks that kept holds
	keptMu  sync.Mutex // one tile may measure a block again while another writes or reads its parameters
	keeping bool       // the running pass adds to kept
}

// calibrated is the scales (0) or the zero points (1) of a calibration.
type calibrated struct {
	described
	of    *calibration
	which int
}

// Calibrate measures the blocks of a numeric array. Fault gets the first index of a block that holds an infinity.
func Calibrate(a Array, block tensor.Shape, quantizer *kernels.Quantizer, symmetric bool,
	fault func(index tensor.Shape) error) Calibration {
	grid := a.Shape().Grid(block)
	zeroType := quantizer.Container()
	// The parameters of a block with no values. Symmetric zero points are the same for every other block.
	scale, zero := []float32{0}, []float32{0}
	quantizer.Calibrate(scale, zero, []float32{0}, []float32{0})
	broadcast := func(value []float32) Array { return FromBytes(tensor.Float32, grid, tensor.AsBytes(value)) }
	measured := Calibration{Values: a, Scale: broadcast(scale), Zero: Convert(broadcast(zero), zeroType)}
	if a.Shape().Count() == 0 {
		return measured
	}
	c := &calibration{values: &remembered{a}, block: block, widen: widener[float32](a.Type()), quantizer: quantizer, fault: fault}
	measured.Values = c.values
	measured.Scale = c.addResult(tensor.Float32, grid)
	if !symmetric {
		c.narrow = converter(tensor.Float32, zeroType)
		measured.Zero = c.addResult(zeroType, grid)
	}
	return measured
}

func (c *calibration) addResult(typ tensor.Type, grid tensor.Shape) *calibrated {
	result := &calibrated{described: described{typ: typ, shape: grid}, of: c, which: len(c.results)}
	c.results = append(c.results, result)
	return result
}

// remembered caches its last read for the rest of the tile, which reads the values twice: to measure and to quantize them.
type remembered struct{ Array }

func (r *remembered) read(w *worker, box Box) (tensor.View, error) {
	if view, ok := w.recall(r, box); ok {
		if w.isDry() {
			w.dry.revisits = true
		}
		return view, nil
	}
	view, err := r.Array.read(w, box)
	if err != nil {
		return view, err
	}
	view, o := w.flatten(view, 0)
	view = o.restore(w, view)
	w.remember(r, box, view)
	return view, nil
}

func (r *calibrated) read(w *worker, blocks Box) (tensor.View, error) {
	c := r.of
	if c.keptBox != nil && c.keptBox.contains(blocks) {
		if c.keeping {
			c.keptMu.Lock()
			defer c.keptMu.Unlock()
		}
		return c.kept[r.which].read(w, blocks)
	}
	if view, ok := w.recall(r, blocks); ok {
		return view, nil
	}
	if w.isDry() {
		if w.dry.assumesSpilled(c) {
			return r.keptIn(w, nil).read(w, blocks)
		}
		w.dry.noteSpillCandidate(c)
	}
	low, high, err := c.measure(w, c.elementsOf(w, blocks), blocks)
	if err != nil {
		return low, err
	}
	results, err := c.calibrate(w, low, high, blocks)
	if w.isDry() {
		w.dry.noteCalibration(c, blocks, c.runsOf(w, blocks))
	} else if err == nil && c.keeping {
		err = c.keep(w, results, blocks)
	}
	if err != nil {
		return low, err
	}
	for which, result := range c.results {
		w.remember(result, blocks, results[which])
	}
	return results[r.which], nil
}

// elementsOf gives the box of the values that lie in a box of blocks.
func (c *calibration) elementsOf(w *worker, blocks Box) Box {
	box := w.box(len(c.block))
	for axis, extent := range c.values.Shape() {
		box.Start[axis] = blocks.Start[axis] * c.block[axis]
		box.Shape[axis] = min(blocks.Shape[axis]*c.block[axis], extent-box.Start[axis])
	}
	return box
}

// measure gives each block's lowest and highest value, counting only the values in box. The range always includes zero.
func (c *calibration) measure(w *worker, box, blocks Box) (low, high tensor.View, err error) {
	var values tensor.View
	if w.isDry() {
		values, err = w.dry.reading(false, func() (tensor.View, error) { return c.values.read(w, box) })
	} else {
		values, err = c.values.read(w, box)
	}
	if err != nil {
		return low, high, err
	}
	values, o := w.flatten(values, 0)
	grid := o.turn(w, w.viewOf(nil, blocks.Shape, float32Size)).Shape
	low, high = w.newView(grid, float32Size), w.newView(grid, float32Size)
	var walk blockWalk[float32]
	walk.start(w, values, c.widen, o, box, c.block)
	if !w.isDry() {
		clear(low.Data)
		clear(high.Data)
		widenRanges(&walk, c.values.Type(), tensor.As[float32](low.Data), tensor.As[float32](high.Data))
	}
	return w.dense(o.restore(w, low)), w.dense(o.restore(w, high)), nil
}

// calibrate turns the ranges of some blocks into c.results.
func (c *calibration) calibrate(w *worker, low, high tensor.View, blocks Box) (results [2]tensor.View, err error) {
	var wideZeros []byte
	if c.narrow != nil {
		wideZeros = w.bytes(blocks.Shape.Count() * float32Size)
	}
	for which, result := range c.results {
		results[which] = w.newView(blocks.Shape, result.typ.Size())
	}
	if w.isDry() {
		return results, nil
	}
	floats := tensor.As[float32]
	bad := c.quantizer.Calibrate(floats(results[0].Data), floats(wideZeros), floats(low.Bytes()), floats(high.Bytes()))
	if bad >= 0 {
		index := blocks.Index(int64(bad))
		for axis := range index {
			index[axis] *= c.block[axis]
		}
		return results, c.fault(index)
	}
	if c.narrow != nil {
		c.narrow.Apply(results[1].Data, wideZeros)
	}
	return results, nil
}

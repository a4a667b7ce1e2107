package engine

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/tproc/tproc/io/store"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// Calibration is the scales and zero points that the range of each block of an array gives.
type Calibration struct {
	// Values is the array that was measured. Quantizing it, and not the original, saves a read.
	Values      Array
	Scale, Zero Array // Float32, one entry a block
}

// calibration measures inside the tile that needs the result where a tile can hold whole blocks,
// and keeps the result for the pass that writes it. Otherwise it takes a pass of its own.
type calibration struct {
	values    Array
	block     tensor.Shape
	widen     *kernels.Cast
	quantizer *kernels.Quantizer
	symmetric bool
	fault     func(block tensor.Shape) error
	results   [2]*calibrated
	passCost  float64 // of measuring in a pass of its own

	// order is that of the values in their source. Scales are kept in it, so that a tile's make as few runs as its values.
	order   orientation
	scratch [2]store.Scratch
	kept    [2]*stored
	keptBox *Box       // what kept holds
	keepers sync.Mutex // one tile may measure a block again while another stores or reads it
	keeping bool       // the running pass adds to kept
}

// calibrated is the scales (0) or the zero points (1) of a calibration.
type calibrated struct {
	described
	of    *calibration
	which int
}

// Calibrate measures the blocks of a numeric array. Fault gets the first index of a block that holds an infinity.
func Calibrate(a Array, block tensor.Shape, quantizer *kernels.Quantizer, symmetric bool, fault func(index tensor.Shape) error) Calibration {
	grid := a.Shape().Grid(block)
	if a.Shape().Count() == 0 {
		scale, zero := []float32{0}, []float32{0}
		quantizer.Calibrate(scale, zero, []float32{0}, []float32{0})
		return Calibration{a, FromBytes(tensor.Float32, grid, tensor.AsBytes(scale)), FromBytes(tensor.Float32, grid, tensor.AsBytes(zero))}
	}
	c := &calibration{values: &remembered{a}, block: block, widen: widener[float32](a.Type()), quantizer: quantizer, symmetric: symmetric, fault: fault}
	w := &worker{rehearsal: &rehearsal{worstCase: true}}
	view, _ := a.read(w, Whole(a.Shape())) // a rehearsal cannot fail
	c.passCost = passCost + w.rehearsal.transfers() + float64(Bytes(a))*measureByteCost + float64(4*grid.Count())*spillByteCost
	c.order = orientation{slices.Clone(w.orientationOf(view.Strides).axes), make([]int64, len(block))}
	for which := range c.results {
		c.results[which] = &calibrated{described{tensor.Float32, grid}, c, which}
	}
	return Calibration{c.values, c.results[0], c.results[1]}
}

// remembered is an array that one tile reads twice.
type remembered struct{ Array }

func (r *remembered) read(w *worker, box Box) (tensor.View, error) {
	if view, ok := w.recall(r, box); ok {
		if w.rehearsing() {
			w.rehearsal.revisits = true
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
			c.keepers.Lock()
			defer c.keepers.Unlock()
		}
		return c.kept[r.which].read(w, blocks)
	}
	if view, ok := w.recall(r, blocks); ok {
		return view, nil
	}
	if w.rehearsing() && w.rehearsal.takesAsStored(c) {
		return c.keptIn(w, nil).read(w, blocks)
	}
	low, high, err := c.measure(w, c.elementsOf(w, blocks), blocks)
	if err != nil {
		return low, err
	}
	results := [2]tensor.View{w.newView(blocks.Shape, 4), w.newView(blocks.Shape, 4)}
	if w.rehearsing() {
		w.rehearsal.noteCalibration(c, blocks, c.runsOf(w, blocks))
	} else if err := c.calibrate(w, results, low.Bytes(), high.Bytes(), blocks, c.keeping); err != nil {
		return low, err
	}
	w.remember(c.results[0], blocks, results[0])
	w.remember(c.results[1], blocks, results[1])
	return results[r.which], nil
}

func (c *calibration) elementsOf(w *worker, blocks Box) Box {
	box := w.box(len(c.block))
	for axis, extent := range c.values.Shape() {
		box.Start[axis] = blocks.Start[axis] * c.block[axis]
		box.Shape[axis] = min(blocks.Shape[axis]*c.block[axis], extent-box.Start[axis])
	}
	return box
}

// measure gives the range, zero included, of the part of each of the blocks that lies in box.
func (c *calibration) measure(w *worker, box, blocks Box) (low, high tensor.View, err error) {
	var values tensor.View
	if w.rehearsing() {
		values, err = w.rehearsal.reading(false, func() (tensor.View, error) { return c.values.read(w, box) })
	} else {
		values, err = c.values.read(w, box)
	}
	if err != nil {
		return low, high, err
	}
	values, o := w.flatten(values, 0)
	grid := o.turn(w, w.viewOf(nil, blocks.Shape, 4)).Shape
	low, high = w.newView(grid, 4), w.newView(grid, 4)
	var walk blockWalk[float32]
	if walk.start(w, values, c.widen, o, box, c.block); !w.rehearsing() {
		clear(low.Data)
		clear(high.Data)
		widenRanges(&walk, tensor.As[float32](low.Data), tensor.As[float32](high.Data))
	}
	return w.dense(o.restore(w, low)), w.dense(o.restore(w, high)), nil
}

func (c *calibration) calibrate(w *worker, results [2]tensor.View, low, high []byte, blocks Box, keep bool) error {
	floats := tensor.As[float32]
	if bad := c.quantizer.Calibrate(floats(results[0].Data), floats(results[1].Data), floats(low), floats(high)); bad >= 0 {
		index := blocks.Index(int64(bad))
		for axis := range index {
			index[axis] *= c.block[axis]
		}
		return c.fault(index)
	}
	if !keep {
		return nil
	}
	turned, grid := Box{c.order.permute(w, blocks.Start), c.order.permute(w, blocks.Shape)}, c.order.permute(w, c.results[0].shape)
	c.keepers.Lock()
	defer c.keepers.Unlock()
	for which, result := range results {
		if c.scratch[which] == nil {
			continue
		}
		if err := w.scatter(w.dense(c.order.turn(w, result)), turned, grid, writeTo(c.scratch[which])); err != nil {
			return err
		}
	}
	return nil
}

// keptIn gives scales or zero points as they lie in scratch space.
func (c *calibration) keptIn(w *worker, scratch io.ReaderAt) *stored {
	kept := inCOrder(tensor.Float32, c.results[0].shape, scratch)
	copy(kept.strides, c.order.restore(w, w.viewOf(nil, c.order.permute(w, kept.shape), 4)).Strides)
	return kept
}

// runsOf counts the runs that a box of blocks makes there.
func (c *calibration) runsOf(w *worker, blocks Box) int64 {
	return runsIn(c.order.permute(w, blocks.Shape), c.order.permute(w, c.results[0].shape))
}

// makeRoom readies scratch space. Zero points that do not depend on the data need none.
func (c *calibration) makeRoom(session *Session) {
	if c.kept[0] != nil {
		return
	}
	for which, result := range c.results {
		if which == 1 && c.symmetric {
			zero := []float32{0}
			c.quantizer.Calibrate([]float32{0}, zero, []float32{0}, []float32{0})
			c.kept[which] = FromBytes(result.typ, result.shape, tensor.AsBytes(zero)).(*stored)
			continue
		}
		c.scratch[which] = session.newScratch(Bytes(result))
		c.kept[which] = c.keptIn(&worker{}, c.scratch[which])
	}
}

func (c *calibration) storeCost() float64 { return c.passCost }

func (*calibration) decline() bool { return false }

// store measures all blocks, as many at a time as a little memory holds the ranges of.
func (c *calibration) store(ctx context.Context, session *Session) error {
	c.makeRoom(session)
	grid := Whole(c.results[0].shape)
	t := tiler{engine: session.engine, pass: &pass{box: grid, produce: func(w *worker, blocks Box) (tensor.View, error) {
		w.rehearsal.keptRuns += c.runsOf(w, blocks)
		return c.values.read(w, c.elementsOf(w, blocks))
	}}}
	chunk := t.shrinkSlab(grid.Shape, session.engine.arenaSize/64, false, false)
	var w worker
	for i := range cellsIn(grid.Shape, chunk) {
		w.reset()
		if err := c.storeChunk(ctx, session, &w, w.cell(grid, chunk, i)); err != nil {
			return err
		}
	}
	c.keptBox = &grid
	return nil
}

func (c *calibration) storeChunk(ctx context.Context, session *Session, owner *worker, chunk Box) error {
	low, high := make([]float32, chunk.Shape.Count()), make([]float32, chunk.Shape.Count())
	var mu sync.Mutex
	err := session.run(ctx, &pass{box: c.elementsOf(owner, chunk), produce: func(w *worker, box Box) (tensor.View, error) {
		blocks := w.blocksOver(box, c.block, c.values.Shape())
		tileLow, tileHigh, err := c.measure(w, box, blocks)
		merged := [2]tensor.View{w.newView(blocks.Shape, 4), w.newView(blocks.Shape, 4)}
		if err != nil || w.rehearsing() {
			return tileLow, err
		}
		var sofar [2]tensor.View
		mu.Lock()
		defer mu.Unlock()
		for i, all := range [2][]float32{low, high} {
			sofar[i] = chunk.within(w.viewOf(tensor.AsBytes(all), chunk.Shape, 4), blocks)
			layout.Copy(merged[i], sofar[i])
		}
		for _, tile := range [2]tensor.View{tileLow, tileHigh} {
			kernels.RangeRows(tensor.As[float32](merged[0].Data), tensor.As[float32](merged[1].Data), tensor.As[float32](tile.Bytes()))
		}
		layout.Copy(sofar[0], merged[0])
		layout.Copy(sofar[1], merged[1])
		return tileLow, nil
	}})
	if err != nil || session.forecast != nil {
		return err
	}
	results := [2]tensor.View{owner.newView(chunk.Shape, 4), owner.newView(chunk.Shape, 4)}
	return c.calibrate(owner, results, tensor.AsBytes(low), tensor.AsBytes(high), chunk, true)
}

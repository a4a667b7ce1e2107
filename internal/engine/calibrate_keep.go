package engine

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// This file keeps measured parameters in scratch space, and measures them in a separate pass.

// findOrderAndCost sets c.order and c.passCost, by a dry run of all the values. That is put off until a pass is planned,
// because a placeholder array cannot be read even in a dry run.
func (c *calibration) findOrderAndCost() {
	c.orderAndCostOnce.Do(func() {
		w := &worker{dry: &dryRun{worstCase: true}}
		view, _ := c.values.read(w, Whole(c.values.Shape())) // a dry run cannot fail
		c.order = orientation{slices.Clone(w.orientationOf(view.Strides).axes), make([]int64, len(c.block))}
		c.passCost = passCost + w.dry.transfers() + float64(Bytes(c.values))*measureByteCost +
			float64(Bytes(c.results[0]))*spillByteCost
	})
}

// keptIn gives the scales or zero points as they lie in scratch space. They are in the same order as the stored values, so
// that the parameters of one tile are a few long runs.
func (r *calibrated) keptIn(w *worker, scratch io.ReaderAt) *stored {
	c := r.of
	c.findOrderAndCost()
	kept := inCOrder(r.typ, r.shape, scratch)
	copy(kept.strides, c.order.restore(w, w.viewOf(nil, c.order.permute(w, kept.shape), r.typ.Size())).Strides)
	return kept
}

// Scales of more than largeScales bytes are likely to be kept in a file, and not in memory.
const largeScales = 8 << 20

// runsOf counts the runs that the parameters of a box of blocks make in scratch space. A run in a file takes a system
// call, so it counts as several.
func (c *calibration) runsOf(w *worker, blocks Box) int64 {
	c.findOrderAndCost()
	runs := runsIn(c.order.permute(w, blocks.Shape), c.order.permute(w, c.results[0].shape))
	if Bytes(c.results[0]) > largeScales {
		runs *= int64(len(c.results)) * writeCallCost / scratchRunCost
	}
	return runs
}

// makeRoom readies scratch space.
func (c *calibration) makeRoom(session *Session) {
	if c.kept[0] != nil {
		return
	}
	for which, result := range c.results {
		c.scratch[which] = session.newScratch(Bytes(result))
		c.kept[which] = result.keptIn(&worker{}, c.scratch[which])
	}
}

// keep writes the results for some blocks to scratch space.
func (c *calibration) keep(w *worker, results [2]tensor.View, blocks Box) error {
	turned := Box{c.order.permute(w, blocks.Start), c.order.permute(w, blocks.Shape)}
	grid := c.order.permute(w, c.results[0].shape)
	c.keptMu.Lock()
	defer c.keptMu.Unlock()
	for which := range c.results {
		if err := w.scatter(w.dense(c.order.turn(w, results[which])), turned, grid, writeTo(c.scratch[which])); err != nil {
			return err
		}
	}
	return nil
}

func (c *calibration) spillCost() float64 {
	c.findOrderAndCost()
	return c.passCost
}

func (*calibration) declineSpill() bool { return false }

// spill measures all the blocks, a batch at a time, so that the ranges of one batch fit in a little memory.
func (c *calibration) spill(ctx context.Context, session *Session) error {
	c.makeRoom(session)
	grid := Whole(c.results[0].shape)
	t := tiler{engine: session.engine, pass: &pass{box: grid, produce: func(w *worker, blocks Box) (tensor.View, error) {
		w.dry.parameterRuns += c.runsOf(w, blocks)
		return c.values.read(w, c.elementsOf(w, blocks))
	}}}
	// A block takes four float32s: its range, scale and zero point. So a batch takes a quarter of an arena's size.
	maxBlocks := session.engine.arenaSize / 4 / (4 * float32Size)
	batch := t.shrinkSlab(grid.Shape, maxBlocks, false, false)
	var w worker
	for i := range cellsIn(grid.Shape, batch) {
		w.reset()
		if err := c.measureBatch(ctx, session, &w, w.cell(grid, batch, i)); err != nil {
			return err
		}
	}
	c.keptBox = &grid
	return nil
}

// rangesOf measures a box of blocks in one pass. A block may span many tiles, so each tile's ranges are merged under a
// lock.
func (c *calibration) rangesOf(ctx context.Context, session *Session, owner *worker, batch Box) (low, high tensor.View, err error) {
	newEnds := func() tensor.View {
		return owner.viewOf(tensor.AsBytes(make([]float32, batch.Shape.Count())), batch.Shape, float32Size)
	}
	low, high = newEnds(), newEnds()
	var mu sync.Mutex
	err = session.run(ctx, &pass{box: c.elementsOf(owner, batch), anyTiles: true, produce: func(w *worker, box Box) (tensor.View, error) {
		blocks := w.blocksOver(box, c.block, c.values.Shape())
		tileLow, tileHigh, err := c.measure(w, box, blocks)
		merged := [2]tensor.View{w.newView(blocks.Shape, float32Size), w.newView(blocks.Shape, float32Size)}
		if err != nil || w.isDry() {
			return tileLow, err
		}
		var inBatch [2]tensor.View
		mu.Lock()
		defer mu.Unlock()
		for i, batchEnds := range [2]tensor.View{low, high} {
			inBatch[i] = batch.within(batchEnds, blocks)
			layout.Copy(merged[i], inBatch[i])
		}
		for _, tile := range [2]tensor.View{tileLow, tileHigh} {
			kernels.RangeRows(tensor.As[float32](merged[0].Data), tensor.As[float32](merged[1].Data),
				kernels.Float32s(tensor.As[float32](tile.Bytes())))
		}
		layout.Copy(inBatch[0], merged[0])
		layout.Copy(inBatch[1], merged[1])
		return tileLow, nil
	}})
	return low, high, err
}

// measureBatch finds and keeps the parameters of a box of blocks.
func (c *calibration) measureBatch(ctx context.Context, session *Session, owner *worker, batch Box) error {
	low, high, err := c.rangesOf(ctx, session, owner, batch)
	if err != nil || session.forecast != nil {
		return err
	}
	results, err := c.calibrate(owner, low, high, batch)
	if err != nil {
		return err
	}
	return c.keep(owner, results, batch)
}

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

// This file keeps measured parameters in scratch space, and measures them in a pass of their own.

// survey finds, by a dry run, the order in which the values are stored and the cost of measuring them all. It is put off
// until a pass is planned, because a placeholder array cannot be read even in a dry run.
func (c *calibration) survey() {
	c.surveyed.Do(func() {
		w := &worker{dry: &dryRun{worstCase: true}}
		view, _ := c.values.read(w, Whole(c.values.Shape())) // a dry run cannot fail
		c.order = orientation{slices.Clone(w.orientationOf(view.Strides).axes), make([]int64, len(c.block))}
		c.passCost = passCost + w.dry.transfers() + float64(Bytes(c.values))*measureByteCost +
			float64(Bytes(c.results[0]))*spillByteCost
	})
}

// keptIn gives the scales or zero points as they lie in scratch space. They are in the same order as the stored values, so
// that those of one tile are a few long runs.
func (c *calibration) keptIn(w *worker, scratch io.ReaderAt) *stored {
	c.survey()
	kept := inCOrder(tensor.Float32, c.results[0].shape, scratch)
	copy(kept.strides, c.order.restore(w, w.viewOf(nil, c.order.permute(w, kept.shape), 4)).Strides)
	return kept
}

// runsOf counts the runs that the parameters of a box of blocks make in scratch space.
func (c *calibration) runsOf(w *worker, blocks Box) int64 {
	c.survey()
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

func (c *calibration) storeCost() float64 {
	c.survey()
	return c.passCost
}

func (*calibration) decline() bool { return false }

// store measures all the blocks. It takes them in chunks, so that the ranges of one chunk fit in a little memory.
func (c *calibration) store(ctx context.Context, session *Session) error {
	c.makeRoom(session)
	grid := Whole(c.results[0].shape)
	t := tiler{engine: session.engine, pass: &pass{box: grid, produce: func(w *worker, blocks Box) (tensor.View, error) {
		w.dry.keptRuns += c.runsOf(w, blocks)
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

// storeChunk measures a box of blocks in one pass. A block may span many tiles, so each tile's ranges are merged under a
// lock.
func (c *calibration) storeChunk(ctx context.Context, session *Session, owner *worker, chunk Box) error {
	low, high := make([]float32, chunk.Shape.Count()), make([]float32, chunk.Shape.Count())
	var mu sync.Mutex
	err := session.run(ctx, &pass{box: c.elementsOf(owner, chunk), produce: func(w *worker, box Box) (tensor.View, error) {
		blocks := w.blocksOver(box, c.block, c.values.Shape())
		tileLow, tileHigh, err := c.measure(w, box, blocks)
		merged := [2]tensor.View{w.newView(blocks.Shape, 4), w.newView(blocks.Shape, 4)}
		if err != nil || w.isDry() {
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
			kernels.RangeRows(tensor.As[float32](merged[0].Data), tensor.As[float32](merged[1].Data),
				tensor.As[float32](tile.Bytes()))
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

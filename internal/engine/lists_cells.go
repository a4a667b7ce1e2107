package engine

import (
	"context"

	"github.com/tproc/tproc/tensor"
)

// This file packs runs that lie in any order, and are too short to be worth a read each. Take moves rows of one length in
// long reads and writes. So the items are cut into cells of one length, and Take moves the cells that each run touches.
// The runs then ascend, with short gaps between them.

// needsCells reports whether reading each run where it lies would cost more than moving cells.
func (e *Engine) needsCells(items Array, b *runBuilder) bool {
	const cellRunCost = 300 // listing and dealing the few cells of a run
	perRead, perInputByte := float64(readCallCost), readByteCost
	if !e.fitsCache(Bytes(items)) {
		perRead, perInputByte = diskCallCost, twoPassByteCost
	}
	moving := float64(Bytes(items))*perInputByte + float64(2*b.total()*itemBytes(items))*spillByteCost + float64(b.count)*cellRunCost
	return !b.ascending && float64(b.reads)*perRead > passCost+moving
}

// inCells gives an array in which the runs of items ascend, and a builder that has listed them there.
func (s *Session) inCells(ctx context.Context, items Array, b *runBuilder) (Array, *runBuilder, error) {
	const leastCellBytes = 32
	length := max(min(b.total()/b.count/2, sieveBytes/itemBytes(items)), tensor.CeilDiv(leastCellBytes, itemBytes(items)))
	cells := tensor.CeilDiv(items.Shape()[0], length)
	index, moved := s.NewIndexWriter(cells), s.newRunBuilder(items)
	buffer := make([]byte, runsAtOnce*itemRunBytes)
	size := int64(0) // of the cells listed so far, in items
	for first := int64(0); first < b.count; first += runsAtOnce {
		runs, err := b.read(buffer, first)
		if err != nil {
			return nil, nil, err
		}
		for _, run := range runs {
			moved.add(size+run.from%length, run.length)
			for cell := run.from / length; cell*length < run.from+run.length; cell++ {
				if err := index.Add(cell); err != nil {
					return nil, nil, err
				}
				size += length
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
	}
	list, err := index.Finish()
	if err != nil {
		return nil, nil, err
	}
	withItems := func(first ...int64) tensor.Shape { return append(first, items.Shape()[1:]...) }
	whole := Pad(items, withItems(cells*length), make([]byte, items.Type().Size()))
	taken := Take(Reshape(whole, withItems(cells, length)), list, 0)
	// A cell always fits a tile, so there is no call to spill the reshape.
	flat := Reshape(taken, withItems(size))
	if spillable, ok := flat.(*spillableArray); ok {
		flat = spillable.input
	}
	return flat, moved, moved.finish()
}

package analysis

import (
	"context"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/tensor"
)

// NumPy's print options.
const (
	threshold = 1000
	edgeItems = 3
	lineWidth = 75
)

const (
	maxCornerBytes = 256 << 10
	ellipsis       = "..."
)

// Corners holds the elements of a tensor that NumPy would print: all of them if there are at most 1000, and otherwise
// three from each end of each axis.
type Corners struct {
	typ         tensor.Type
	shape, kept tensor.Shape
	data        []byte // in the C order of kept
}

func (d *Tensor) readCorners(ctx context.Context, session *engine.Session, t *lazy.Tensor, room *allowance) error {
	values, err := t.Values()
	if err != nil {
		values = t.Data // shown as bytes
	}
	c := &Corners{typ: values.Type(), shape: values.Shape(), kept: values.Shape().Clone()}
	if c.shape.Count() > threshold {
		for axis, extent := range c.shape {
			c.kept[axis] = min(extent, 2*edgeItems)
		}
	}
	size := c.kept.Count() * int64(c.typ.Size())
	if size > maxCornerBytes {
		d.NoValues = "the corners are too many to print"
		return nil
	}
	if err := room.spend(int(size)); err != nil {
		return err
	}
	c.data = make([]byte, size)
	d.Values = c
	return c.read(ctx, session, values, engine.AllOf(c.shape), make(tensor.Shape, len(c.shape)), 0)
}

// read loads the corners, recursing into both ends of each shortened axis from axis on. For the earlier axes, ranges
// already selects one end, and place says where that end goes in c.kept.
func (c *Corners) read(
	ctx context.Context, session *engine.Session, values engine.Array, ranges []tensor.Range, place tensor.Shape, axis int,
) error {
	for axis < len(c.shape) && c.kept[axis] == c.shape[axis] {
		axis++
	}
	if axis < len(c.shape) {
		for end, start := range []int64{0, c.shape[axis] - edgeItems} {
			ranges[axis] = tensor.Range{Start: start, Step: 1, Count: edgeItems}
			place[axis] = int64(end) * edgeItems
			if err := c.read(ctx, session, values, ranges, place, axis+1); err != nil {
				return err
			}
		}
		return nil
	}
	corner := engine.Pick(values, ranges)
	size := int64(c.typ.Size())
	data, err := session.Load(ctx, corner)
	if err == nil && len(data) > 0 {
		eachRun(c.kept, engine.Box{Start: place, Shape: corner.Shape()}, func(position, at, length int64) {
			copy(c.data[position*size:], data[at*size:][:length*size])
		})
	}
	return err
}

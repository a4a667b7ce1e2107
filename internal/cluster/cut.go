package cluster

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// slice is one shard's share of a tensor and its parameters: the indexes [from, to) along an axis.
type slice struct {
	axis             int
	from, to, extent int64
	block            int64 // the indexes that share one parameter; 0 if there are no parameters
}

func (s slice) whole() bool { return s.from == 0 && s.to == s.extent }

// box returns the elements of the stored codes or parameters that lie in the slice, or nil if none do.
func (s slice) box(p *outputs.Payload) *engine.Box {
	box := engine.Whole(p.Array.Shape().Clone())
	if s.axis >= len(box.Shape) || box.Shape.Count() == 0 {
		if s.from > 0 {
			return nil
		}
		return &box
	}
	// One stored element may stand for several indexes, as a packed byte or a scale does.
	stored := box.Shape[s.axis]
	each := tensor.CeilDiv(s.extent, stored)
	if p.IsParameter && s.block > 0 {
		each = s.block
	}
	place := func(index int64) int64 {
		if index == s.extent {
			return stored
		}
		return min(tensor.CeilDiv(index, each), stored)
	}
	box.Start[s.axis], box.Shape[s.axis] = place(s.from), place(s.to)-place(s.from)
	if box.Shape[s.axis] == 0 {
		return nil
	}
	return &box
}

// cutter finds the tensors of a task that lie in one shard's stretch. It lays them end to end on a line by their sizes,
// so its methods owns and slices must be called for the task's files in order.
type cutter struct {
	*task
	from, to int64 // the shard's stretch of that line
	at       int64 // where the next tensor starts
	small    int64 // a tensor of this size is not worth cutting
}

// sizeOnLine gives an empty tensor some length too, so that it falls to one shard.
func sizeOnLine(t *format.Tensor) int64 { return t.Bytes() + 1 }

func sizeOfFile(file *outputs.File) (size int64) {
	for _, t := range file.Header.Tensors {
		size += sizeOnLine(t)
	}
	return size
}

func (t *task) cutterFor(d *division, shard int) *cutter {
	total := int64(0)
	for _, file := range t.Files {
		total += sizeOfFile(file)
	}
	own := d.stretchOf(shard, t.Index)
	onLine := func(weight int64) int64 { return scaled(total, min(weight, own.weight), own.weight) }
	return &cutter{task: t, from: onLine(own.from), to: onLine(own.to), small: onLine(2 * d.share() / slackDivisor)}
}

// advance passes over size bytes, which can be cut into the given number of equal steps.
// It returns the steps [from, to) that are the shard's.
func (c *cutter) advance(size, steps int64) (from, to int64) {
	start := c.at
	c.at += size
	nearest := func(at int64) int64 { return (scaled(2*steps, min(max(at-start, 0), size), size) + 1) / 2 }
	return nearest(c.from), nearest(c.to)
}

// owns passes over a file that one shard writes, and reports whether this is that shard.
func (c *cutter) owns(file *outputs.File) bool {
	from, to := c.advance(sizeOfFile(file), 1)
	return from < to
}

// slices passes over a file that all shards write, and returns this one's slices. It never cuts a quantization block.
func (c *cutter) slices(file *outputs.File) map[*outputs.Family]slice {
	own, seen := map[*outputs.Family]slice{}, map[*outputs.Family]bool{}
	for _, t := range file.Header.Tensors {
		p := file.Filler.PayloadOf(t)
		if seen[p.Family] {
			c.at += sizeOnLine(t)
			continue
		}
		seen[p.Family] = true

		shape := p.Array.Shape()
		if t.Quant != nil {
			shape = t.Quant.Shape
		}
		s := slice{axis: c.axes[p.Family.Name], extent: 1}
		if s.axis < len(shape) && sizeOnLine(t) > max(c.small, 1) {
			s.extent = shape[s.axis]
			if t.Quant != nil {
				s.block = t.Quant.Block[s.axis]
			}
		}
		step := int64(1)
		if 0 < s.block && s.block < s.extent {
			step = s.block
		}
		if from, to := c.advance(sizeOnLine(t), tensor.CeilDiv(s.extent, step)); from < to {
			s.from, s.to = from*step, min(to*step, s.extent)
			own[p.Family] = s
		}
	}
	return own
}

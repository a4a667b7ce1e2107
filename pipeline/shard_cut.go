package pipeline

import (
	"fmt"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// cutAxes must come before any pass, whose traces would make the choice depend on memory.
func cutAxes(tensors []*lazy.Tensor, shards int) map[string]int {
	axes := make(map[string]int, len(tensors))
	for _, t := range tensors {
		if t.Irregular() == nil {
			axes[t.Name] = engine.CutAxis(t.Data, int64(shards))
		}
	}
	return axes
}

// role is how an output of a unit that shards share gets written.
type role int

const (
	staged   role = iota // the shards fill a shared file, and the finish publishes it
	solid                // one shard writes and publishes it
	finished             // it holds no tensor, and the finish writes it
)

func (o *output) role() role {
	switch {
	case len(o.file.Tensors) == 0:
		return finished
	case o.whySolid() != "":
		return solid
	}
	return staged
}

// key is equal for two shards only if their parts of the task fit together.
func (t *task) key(shards int) string {
	text := fmt.Appendf(nil, "%v %d %v", t.digest, shards, t.axes)
	for _, o := range t.outputs {
		text = fmt.Appendf(text, " %d %d", o.role(), o.layout.Size)
	}
	return digestOf(text).String()
}

// slice is one shard's part of a tensor and its parameters: the indexes from and after from, and before to, along an axis.
type slice struct {
	axis             int
	from, to, extent int64
	block            int64 // indexes for each parameter; 0 if there are none
}

func (s slice) whole() bool { return s.from == 0 && s.to == s.extent }

// box gives the slice's part of the stored codes or parameters, or nil if it has none.
func (s slice) box(p *payload) *engine.Box {
	box := engine.Whole(p.array.Shape().Clone())
	if s.axis >= len(box.Shape) || box.Shape.Count() == 0 {
		if s.from > 0 {
			return nil
		}
		return &box
	}
	stored := box.Shape[s.axis]
	each := tensor.CeilDiv(s.extent, stored)
	if p.parameter && s.block > 0 {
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

// cutter walks a task's tensors, laid end to end by size, and finds what lies in one shard's stretch.
type cutter struct {
	*task
	from, to, at int64
	small        int64 // a tensor of this size is not worth cutting
}

func sizeOnLine(t *format.Tensor) int64 { return t.Bytes() + 1 }

func (t *task) newCutter(part stretch, share int64) *cutter {
	total := int64(0)
	for _, o := range t.outputs {
		for _, stored := range o.file.Tensors {
			total += sizeOnLine(stored)
		}
	}
	onLine := func(weight int64) int64 { return scaled(total, min(weight, part.weight), part.weight) }
	return &cutter{task: t, from: onLine(part.from), to: onLine(part.to), small: onLine(2 * share / slackDivisor)}
}

// advance passes over something of a size that has so many steps, and gives the steps that are the shard's.
func (c *cutter) advance(size, steps int64) (from, to int64) {
	start := c.at
	c.at += size
	nearest := func(at int64) int64 { return (scaled(2*steps, min(max(at-start, 0), size), size) + 1) / 2 }
	return nearest(c.from), nearest(c.to)
}

// owns passes over a solid output.
func (c *cutter) owns(o *output) bool {
	size := int64(0)
	for _, t := range o.file.Tensors {
		size += sizeOnLine(t)
	}
	from, to := c.advance(size, 1)
	return from < to
}

// slices passes over a staged output. It cuts on the borders of quantization blocks.
func (c *cutter) slices(o *output) map[*family]slice {
	slices, seen := map[*family]slice{}, map[*family]bool{}
	for _, t := range o.file.Tensors {
		p := o.filler.payloads[t]
		if seen[p.family] {
			c.at += sizeOnLine(t)
			continue
		}
		seen[p.family] = true
		s, shape, step := slice{axis: c.axes[p.family.name], extent: 1}, p.array.Shape(), int64(1)
		if t.Quant != nil {
			shape = t.Quant.Shape
		}
		if s.axis < len(shape) && sizeOnLine(t) > max(c.small, 1) {
			if s.extent = shape[s.axis]; t.Quant != nil {
				s.block = t.Quant.Block[s.axis]
			}
			if 0 < s.block && s.block < s.extent {
				step = s.block
			}
		}
		from, to := c.advance(sizeOnLine(t), tensor.CeilDiv(s.extent, step))
		if s.from, s.to = from*step, min(to*step, s.extent); from < to {
			slices[p.family] = s
		}
	}
	return slices
}

package torch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// sharded is a tensor of a distributed checkpoint.
type sharded struct {
	name   string
	dtype  *dtype
	shape  tensor.Shape
	chunks []chunk // sorted by their offsets; none is empty
}

// checkChunks sorts the chunks, and drops those that are empty or are replicas. It refuses the rest unless they cover
// the tensor exactly.
func (t *sharded) checkChunks() error {
	t.chunks = slices.DeleteFunc(t.chunks, func(c chunk) bool { return slices.Contains(c.box().Shape, 0) })
	slices.SortFunc(t.chunks, func(a, b chunk) int { return slices.Compare(a.numbers, b.numbers) })
	t.chunks = slices.CompactFunc(t.chunks, func(a, b chunk) bool { return a.numbers.Equal(b.numbers) })
	covered := int64(0)
	for _, c := range t.chunks {
		box := c.box()
		if !isInside(box, t.shape) {
			return fmt.Errorf("its chunk of shape %v at %v does not lie inside its shape %v", box.Shape, box.Start, t.shape)
		}
		covered += box.Shape.Count()
		if covered > t.shape.Count() {
			return errors.New("its chunks overlap")
		}
	}
	if covered < t.shape.Count() {
		return fmt.Errorf("its chunks hold only %d of its %d elements, as if some ranks had not saved", covered, t.shape.Count())
	}
	withoutData := func(c chunk) (*format.Tensor, error) {
		return &format.Tensor{Type: t.dtype.Type, Shape: c.box().Shape}, nil
	}
	_, err := t.assemble(withoutData)
	return err
}

func isInside(box format.Box, shape tensor.Shape) bool {
	if len(box.Start) != len(shape) {
		return false
	}
	for axis, extent := range shape {
		if box.Shape[axis] > extent-box.Start[axis] {
			return false
		}
	}
	return true
}

// place says where the chunk at some offsets is, if the tensor has one.
func (t *sharded) place(start tensor.Shape, at *chunkRange) {
	i, found := slices.BinarySearchFunc(t.chunks, start, func(c chunk, start tensor.Shape) int { return slices.Compare(c.box().Start, start) })
	if found {
		t.chunks[i].chunkRange = at
	}
}

// memory is about how many bytes the chunks take once they are read. Whole rows are only ranges of one source, and any
// other chunk is an array of its own.
func (t *sharded) memory() int64 {
	const rangeBytes, arrayBytes = 200, 900
	isCutAcross := func(c chunk) bool { return len(t.shape) > 1 && !c.box().Shape[1:].Equal(t.shape[1:]) }
	if slices.ContainsFunc(t.chunks, isCutAcross) {
		return arrayBytes * int64(len(t.chunks))
	}
	return rangeBytes * int64(len(t.chunks))
}

// maxCuts is how many times a tensor may be cut into slices, and those into slices again.
const maxCuts = 8

var errTiling = errors.New("its chunks overlap and leave gaps, or do not lie in rows and columns")

// assemble puts the tensor together from its chunks.
func (t *sharded) assemble(read func(chunk) (*format.Tensor, error)) (whole *format.Tensor, err error) {
	if len(t.chunks) == 0 {
		whole = &format.Tensor{Type: t.dtype.Type, Shape: t.shape, Data: format.Data{Source: bytes.NewReader(nil)}}
	} else if whole, err = t.join(slices.Clone(t.chunks), maxCuts, read); err != nil {
		return nil, err
	}
	whole.Name = t.name
	return whole, nil
}

// join cuts chunks into slices along the first axis that allows it, and so on down to single chunks, and joins them again.
// If that succeeds no two overlap. They lie inside the tensor and have as many elements, so they cover it exactly.
func (t *sharded) join(chunks []chunk, cuts int, read func(chunk) (*format.Tensor, error)) (*format.Tensor, error) {
	if len(chunks) == 1 {
		return read(chunks[0])
	}
	for axis := 0; axis < len(t.shape) && cuts > 0; axis++ {
		groups := cut(chunks, axis)
		if len(groups) == 1 {
			continue
		}
		parts := make([]*format.Tensor, len(groups))
		for i, group := range groups {
			var err error
			if parts[i], err = t.join(group, cuts-1, read); err != nil {
				return nil, err
			}
		}
		return format.Join(parts, axis, errChunkCRC), nil
	}
	return nil, errTiling
}

// cut sorts chunks along an axis, and divides them wherever none reaches across.
func cut(chunks []chunk, axis int) (groups [][]chunk) {
	slices.SortFunc(chunks, func(a, b chunk) int { return cmp.Compare(a.box().Start[axis], b.box().Start[axis]) })
	first, reach := 0, int64(0)
	for i, c := range chunks {
		box := c.box()
		if i > 0 && box.Start[axis] >= reach {
			groups = append(groups, chunks[first:i])
			first = i
		}
		reach = max(reach, box.Start[axis]+box.Shape[axis])
	}
	return append(groups, chunks[first:])
}

package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/tensor"
)

// maxPieces bounds the files of one split, whose plans are all held at once.
const maxPieces = 100_000

// split cuts a piece by Output.Split: between rows, or by size between the tensors of a file that is no table.
func (r *run) split(w *work, whole piece, f *format.Format, describe func(piece) (*output, error)) ([]piece, error) {
	limit := r.Output.Split
	var pieces []piece
	var err error
	switch {
	case limit == Split{} || len(whole.tensors) == 0 && whole.rows == nil:
		return []piece{whole}, nil
	case f == &gguf.Format:
		err = errors.New("a GGUF model cannot be split here; split it afterwards with llama-gguf-split")
	case limit.Rows == 0 && len(whole.tensors) > 1 && !holdsTables(f):
		pieces = splitTensors(whole.tensors, limit.Bytes)
	default:
		pieces, err = splitRows(whole, limit, w.size(), describe)
	}
	if _, located := errors.AsType[*Error](err); err != nil && !located {
		err = invalidIn(w.name(), fmt.Errorf("split: %w", err))
	}
	return pieces, err
}

// splitTensors fills each file in turn. A tensor larger than the limit gets a file of its own.
func splitTensors(tensors []*lazy.Tensor, limit int64) (pieces []piece) {
	const fileHeader, tensorHeader = 128, 320
	size := int64(0)
	for _, t := range tensors {
		need := t.StoredBytes() + tensorHeader + 2*int64(len(t.Name))
		if t.Quant != nil {
			need += 3 * (tensorHeader + 2*int64(len(t.Name)))
		}
		if size += need; len(pieces) == 0 || size > limit {
			pieces, size = append(pieces, piece{}), fileHeader+need
		}
		last := &pieces[len(pieces)-1]
		last.tensors = append(last.tensors, t)
	}
	return pieces
}

func splitRows(whole piece, limit Split, inputBytes int64, describe func(piece) (*output, error)) ([]piece, error) {
	rows, unit, err := countRows(whole)
	if err != nil || rows == 0 {
		return []piece{whole}, err
	}
	each := limit.Rows
	if each == 0 {
		units := sort.Search(int(tensor.CeilDiv(rows, unit)), func(i int) bool {
			size, sizeErr := sizeOfRows(whole, min(rows, int64(i+1)*unit), describe)
			err = errors.Join(err, sizeErr)
			return err != nil || size > limit.Bytes
		})
		if each = int64(max(units, 1)) * unit; err != nil {
			return nil, err
		}
	}
	if count := tensor.CeilDiv(rows, each); count > maxPieces {
		return nil, fmt.Errorf("%d files are past the limit of %d; make them larger", count, maxPieces)
	}
	if each < rows && rows > max(inputBytes, tensor.MaxForEmpty) && whole.isEmpty() {
		return nil, fmt.Errorf("%d rows that hold no data are past the limit of %d; write them to one file", rows, tensor.MaxForEmpty)
	}
	var ends []int64
	for end := each; end < rows; end += each {
		ends = append(ends, end)
	}
	pieces, err := whole.cut(append(ends, rows))
	if err != nil {
		return nil, fmt.Errorf("the rows of a file must be a multiple of %d, or the quantization blocks would not line up", unit)
	}
	return pieces, nil
}

// isEmpty reports that a piece has tensors, and that they have no elements.
func (p piece) isEmpty() bool {
	return len(p.tensors) > 0 && !slices.ContainsFunc(p.tensors, func(t *lazy.Tensor) bool { return t.Shape().Count() > 0 })
}

// splitEvenly cuts up to count pieces, of which the first are the larger ones, as Hugging Face's datasets does.
func splitEvenly(whole piece, count int64) ([]piece, error) {
	rows, unit, err := countRows(whole)
	units := tensor.CeilDiv(rows, unit)
	if count = min(count, units); err != nil || count < 2 {
		return []piece{whole}, err
	}
	ends := make([]int64, count)
	for i := range count {
		ends[i] = min(rows, unit*((i+1)*(units/count)+min(i+1, units%count)))
	}
	return whole.cut(ends)
}

// cut gives the pieces that end before each of some rows.
func (p piece) cut(ends []int64) ([]piece, error) {
	for _, t := range p.tensors {
		t.Data = engine.InPieces(t.Data)
	}
	pieces, first := make([]piece, len(ends)), int64(0)
	for i, end := range ends {
		var err error
		if pieces[i], err = p.pick(tensor.Range{Start: first, Step: 1, Count: end - first}); err != nil {
			return nil, err
		}
		first = end
	}
	return pieces, nil
}

// countRows gives the rows of a piece, and the number of them that holds whole quantization blocks.
func countRows(p piece) (rows, unit int64, err error) {
	rows, unit = -1, 1
	if p.rows != nil {
		rows = p.rows.Count
	}
	for _, t := range p.tensors {
		shape := t.Shape()
		if len(shape) == 0 || t.BlockedShape != nil || rows >= 0 && shape[0] != rows {
			return 0, 0, fmt.Errorf("tensor %q of shape %v has no rows to cut like the others'; give a size to split between tensors", t.Name, shape)
		}
		if rows = shape[0]; t.Quant != nil && t.Quant.Block[0] < rows {
			for step := unit; unit%t.Quant.Block[0] != 0 && unit < rows; {
				unit += step
			}
		}
	}
	return rows, unit, nil
}

func sizeOfRows(whole piece, rows int64, describe func(piece) (*output, error)) (size int64, err error) {
	p, err := whole.pick(tensor.All(rows))
	if err != nil {
		return 0, err
	}
	o, err := describe(p)
	if err != nil {
		return 0, err
	}
	if o.layout.Size >= 0 {
		return o.layout.Size, nil
	}
	for _, t := range p.tensors {
		size += t.StoredBytes()
	}
	return size, nil
}

func (p piece) pick(rows tensor.Range) (piece, error) {
	picked := piece{partial: true}
	if p.rows != nil {
		picked.rows = new(p.rows.Pick(rows))
	}
	for _, t := range p.tensors {
		part := *t
		if err := part.PickRows(rows); err != nil {
			return picked, err
		}
		picked.tensors = append(picked.tensors, &part)
	}
	return picked, nil
}

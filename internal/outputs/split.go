package outputs

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Piece is what goes into one output file.
type Piece struct {
	Tensors []*lazy.Tensor
	Rows    *tensor.Range // of the table, if there is one
	// dimension names axis 0, if that has a name. Each piece has the whole of a tensor that lies across it.
	dimension string
	partial   bool // other pieces hold other rows of the same tensors
	measure   bool // it is laid out only to learn its size
}

// mostPieces bounds the files of one split, whose layouts are all held at once.
const mostPieces = 100_000

// Split cuts a piece by the job's Output.Split: between rows,
// or by size between the tensors of a file that is no table.
// It calls layOut to learn how large a file of a given number of rows would be.
func (a *Arranger) Split(g *Group, whole Piece, f *format.Format, layOut func(Piece) (*File, error)) (pieces []Piece, err error) {
	limit := a.Output.Split
	if a.Splits() {
		whole.dimension, err = lazy.RowDimension(whole.Tensors)
	}
	switch {
	case err != nil:
	case !a.Splits() || len(whole.Tensors) == 0 && whole.Rows == nil:
		return []Piece{whole}, nil
	case f.NoSplit != "":
		err = errors.New(f.NoSplit)
	case limit.Shares != "":
		pieces, err = a.splitShares(g, whole)
	case limit.Rows == 0 && len(whole.Tensors) > 1 && !f.Tabular && whole.dimension == "":
		pieces = SplitTensors(whole.Tensors, limit.Bytes)
	default:
		pieces, err = splitRows(whole, limit, g.Size(), layOut)
	}
	if _, located := errors.AsType[*errs.Error](err); err != nil && !located {
		err = errs.InvalidIn(g.Name(), fmt.Errorf("split: %w", err))
	}
	return pieces, err
}

// PiecesMayChange reports whether a dry run may have miscounted the pieces of a split by size.
// Zero points take room only if some are not zero, which only the data shows.
func (a *Arranger) PiecesMayChange(g *Group, f *format.Format) bool {
	return g.DryRun && a.Output.Split.Bytes > 0 && !f.SingleTensor &&
		slices.ContainsFunc(g.Tensors, func(t *lazy.Tensor) bool { return t.Quant != nil && t.Quant.ZeroPoint != nil })
}

// SplitTensors fills each file in turn, up to limit bytes. A tensor that is larger gets a file of its own.
func SplitTensors(tensors []*lazy.Tensor, limit int64) (pieces []Piece) {
	const fileHeader, tensorHeader = 128, 320
	size := int64(0)
	for _, t := range tensors {
		header := tensorHeader + 2*int64(len(t.Name))
		need := t.StoredBytes() + header
		if t.Quant != nil {
			need += 3 * header // for the scale, the zero point and the record
		}
		size += need
		if len(pieces) == 0 || size > limit {
			pieces = append(pieces, Piece{})
			size = fileHeader + need
		}
		last := &pieces[len(pieces)-1]
		last.Tensors = append(last.Tensors, t)
	}
	return pieces
}

func splitRows(whole Piece, limit job.Split, inputBytes int64, layOut func(Piece) (*File, error)) ([]Piece, error) {
	rows, step, err := whole.countRows()
	if err != nil || rows == 0 {
		return []Piece{whole}, err
	}
	sized := sizedSplit{whole: whole, limit: limit.Bytes, step: step, layOut: layOut}
	each := limit.Rows
	if each == 0 {
		if each, err = sized.firstRows(rows); err != nil {
			return nil, err
		}
	}
	if err := checkCount(tensor.CeilDiv(rows, each)); err != nil {
		return nil, err
	}
	if each < rows && rows > max(inputBytes, tensor.MaxForEmpty) && whole.isEmpty() {
		return nil, fmt.Errorf("%d rows that hold no data are past the limit of %d; write them to one file", rows, tensor.MaxForEmpty)
	}

	var ends []int64
	for end := int64(0); end < rows; {
		count := min(each, rows-end)
		if limit.Rows == 0 && whole.Rows != nil && end > 0 { // a table's later rows may be larger than its first
			if count, err = sized.rowsFrom(end, count); err != nil {
				return nil, err
			}
		}
		end += count
		ends = append(ends, end)
		if err := checkCount(int64(len(ends))); err != nil {
			return nil, err
		}
	}
	pieces, err := whole.cut(ends)
	if err != nil {
		return nil, fmt.Errorf("the rows of a file must be a multiple of %d, or the quantization blocks would not line up", step)
	}
	return pieces, nil
}

func checkCount(pieces int64) error {
	if pieces > mostPieces {
		return fmt.Errorf("%d files are past the limit of %d; make them larger", pieces, mostPieces)
	}
	return nil
}

// isEmpty reports whether a piece has tensors, and none of them has an element.
func (p Piece) isEmpty() bool {
	return len(p.Tensors) > 0 && !slices.ContainsFunc(p.Tensors, func(t *lazy.Tensor) bool { return t.Shape().Count() > 0 })
}

// SplitEvenly cuts a piece into up to count pieces, of which the first are the larger ones, as np.array_split does.
func (p Piece) SplitEvenly(count int64) ([]Piece, error) {
	rows, step, err := p.countRows()
	if err != nil {
		return nil, err
	}
	steps := tensor.CeilDiv(rows, step)
	count = min(count, steps)
	if count < 2 {
		return []Piece{p}, nil
	}
	ends := make([]int64, count)
	for i := range count {
		ends[i] = min(rows, step*((i+1)*(steps/count)+min(i+1, steps%count)))
	}
	return p.cut(ends)
}

// cut returns the pieces that end before each of some rows.
func (p Piece) cut(ends []int64) (pieces []Piece, err error) {
	for _, t := range p.Tensors {
		if !t.LiesAcross(p.dimension) {
			t.ExpectPieces()
		}
	}
	pieces = make([]Piece, len(ends))
	first := int64(0)
	for i, end := range ends {
		if pieces[i], err = p.pick(tensor.Range{Start: first, Step: 1, Count: end - first}); err != nil {
			return nil, err
		}
		first = end
	}
	return pieces, nil
}

// countRows returns the rows of a piece, and the step at which they can be cut without cutting a quantization block.
func (p Piece) countRows() (rows, step int64, err error) {
	rows, step = -1, 1
	if p.Rows != nil {
		rows = p.Rows.Count
	}
	for _, t := range p.Tensors {
		shape := t.Shape()
		if t.LiesAcross(p.dimension) {
			continue
		}
		if len(shape) == 0 || t.BlockedShape != nil || rows >= 0 && shape[0] != rows {
			return 0, 0, fmt.Errorf("tensor %q of shape %v has no rows to cut like the others'; leave it out with tensors, or give a size to split between tensors", t.Name, shape)
		}
		rows = shape[0]
		if t.Quant != nil && t.Quant.Block[0] < rows {
			// Go up to the least common multiple of the step and the block.
			for before := step; step%t.Quant.Block[0] != 0 && step < rows; {
				step += before
			}
		}
	}
	return rows, step, nil
}

func (p Piece) pick(rows tensor.Range) (Piece, error) {
	picked := Piece{partial: true}
	if p.Rows != nil {
		picked.Rows = new(p.Rows.Pick(rows))
	}
	for _, t := range p.Tensors {
		t = new(*t)
		picked.Tensors = append(picked.Tensors, t)
		if t.LiesAcross(p.dimension) {
			continue
		}
		if err := t.PickRows(rows); err != nil {
			return picked, err
		}
	}
	return picked, nil
}

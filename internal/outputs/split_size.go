package outputs

import (
	"errors"
	"fmt"
	"sort"

	"github.com/tproc/tproc/tensor"
)

// sizedSplit finds how many rows of a piece fit in a file of limit bytes, before any compression.
type sizedSplit struct {
	whole  Piece
	limit  int64
	step   int64 // rows can be cut only at its multiples
	layOut func(Piece) (*File, error)
}

// firstRows gives the rows of the first file. It refuses a size that would mostly go to what every file of a table repeats.
func (s sizedSplit) firstRows(rows int64) (int64, error) {
	const harmless = 16 << 20
	each, err := s.rowsFrom(0, rows)
	if err != nil || each == rows || s.whole.Rows == nil {
		return each, err
	}
	repeated, err := s.sizeOf(0, 0)
	if err == nil && repeated > s.limit/2 && repeated > harmless/(rows/each) {
		err = fmt.Errorf("each file would repeat %d bytes of the table's schema and dictionaries; "+
			"give a size of at least %dMB, or a number of rows", repeated, tensor.CeilDiv(2*repeated, 1e6))
	}
	return each, err
}

// rowsFrom gives how many of the count rows from first on fit. It gives at least one step of them.
func (s sizedSplit) rowsFrom(first, count int64) (_ int64, err error) {
	tooLarge := func(rows int64) bool {
		size, sizeErr := s.sizeOf(first, rows)
		err = errors.Join(err, sizeErr)
		return err != nil || size > s.limit
	}
	if count <= s.step || !tooLarge(count) {
		return count, err
	}
	steps := sort.Search(int((count-1)/s.step), func(i int) bool { return tooLarge(int64(i+1) * s.step) })
	return int64(max(steps, 1)) * s.step, err
}

func (s sizedSplit) sizeOf(first, count int64) (size int64, err error) {
	piece, err := s.whole.pick(tensor.Range{Start: first, Step: 1, Count: count})
	if err != nil {
		return 0, err
	}
	file, err := s.layOut(piece)
	if err != nil {
		return 0, err
	}
	if known := max(file.Layout.Size, file.Layout.Uncompressed); known > 0 {
		return known, nil
	}
	for _, t := range piece.Tensors {
		size += t.StoredBytes()
	}
	return size, nil
}

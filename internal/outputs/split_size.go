package outputs

import (
	"fmt"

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
	empty, err := s.try(0, 0)
	repeated := empty.size
	if err == nil && repeated > s.limit/2 && repeated > harmless/(rows/each) {
		err = fmt.Errorf("each file would repeat %d bytes of the table's schema and dictionaries; "+
			"give a size of at least %dMB, or a number of rows", repeated, tensor.CeilDiv(2*repeated, 1e6))
	}
	return each, err
}

// trial is the size of a file of some rows.
type trial struct {
	rows, size int64
	costly     bool // finding the size took a pass over the rows
}

// rowsFrom gives how many of the count rows from first on fit. It gives at least one step of them.
// Where each trial is costly, it aims by the sizes so far, and is content with a file that is nearly full.
func (s sizedSplit) rowsFrom(first, count int64) (int64, error) {
	if count <= s.step {
		return count, nil
	}
	tooLarge, err := s.try(first, count)
	if err != nil || tooLarge.size <= s.limit {
		return count, err
	}
	slack := s.limit / 50
	var fits trial
	for tries := 0; tooLarge.rows-fits.rows > s.step; tries++ {
		share := 0.5
		if tooLarge.costly && tries%3 < 2 { // halving now and then bounds the trials, however uneven the rows are
			share = float64(s.limit-slack/2-fits.size) / float64(tooLarge.size-fits.size)
		}
		between := (tooLarge.rows - fits.rows - 1) / s.step
		steps := min(between, max(1, int64(share*float64(between+1))))
		next, err := s.try(first, fits.rows+steps*s.step)
		switch {
		case err != nil:
			return 0, err
		case next.size > s.limit:
			tooLarge = next
		case next.costly && next.size >= s.limit-slack:
			return next.rows, nil
		default:
			fits = next
		}
	}
	return max(fits.rows, s.step), nil
}

func (s sizedSplit) try(first, count int64) (trial, error) {
	piece, err := s.whole.pick(tensor.Range{Start: first, Step: 1, Count: count})
	if err != nil {
		return trial{}, err
	}
	piece.measure = true
	file, err := s.layOut(piece)
	if err != nil {
		return trial{}, err
	}
	found := trial{rows: count, size: max(file.Layout.Size, file.Layout.Uncompressed), costly: file.Layout.Measured}
	if found.size == 0 {
		for _, t := range piece.Tensors {
			found.size += t.StoredBytes()
		}
	}
	return found, nil
}

package lazy

import (
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// Moves records how a tensor's elements were rearranged. From it the runner keeps the other columns
// of a table paired with the tensor's rows, whichever stage did the rearranging.
type Moves struct {
	Rows      *Rows // the rows that were picked along axis 0; nil if no pick touched that axis
	Picked    bool  // elements were dropped or reordered along some axis
	RowsMixed bool  // axis 0 no longer indexes the rows, as after a transpose
	// Dimensions has the picks along axes that have names.
	Dimensions []DimensionPick
}

// TakeMoves gives the moves since the last call, and starts a new record.
func (t *Tensor) TakeMoves() Moves {
	moves := t.moves
	t.moves = Moves{}
	return moves
}

// HasSameRows reports whether the same rows have been picked in two tensors since TakeMoves was last called on them.
func (t *Tensor) HasSameRows(other *Tensor) bool {
	a, b := t.moves.Rows, other.moves.Rows
	return a == b || a != nil && b != nil && *a == *b
}

// MarkRowsMixed records that axis 0 no longer indexes the rows. Transpose, Reshape and Join do so themselves;
// it is for changes that the shapes do not show, such as dropping axis 0 when the next axis has the same extent.
func (t *Tensor) MarkRowsMixed() { t.moves.RowsMixed = true }

func (t *Tensor) recordPick(ranges []tensor.Range) {
	all := engine.AllOf(t.Shape())
	t.moves.Picked = t.moves.Picked || !slices.Equal(ranges, all)
	for axis, picked := range ranges {
		if picked != all[axis] {
			t.recordKept(axis, Rows{Range: picked})
		}
	}
	if len(ranges) == 0 || ranges[0] == all[0] {
		return
	}
	t.moveRows(Rows{Range: ranges[0]})
}

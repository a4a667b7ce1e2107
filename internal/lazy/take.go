package lazy

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// Rows says which rows to keep, and in what order.
type Rows struct {
	// Range picks the rows if there is no Index. Otherwise it covers all the entries of the Index.
	tensor.Range
	Index *engine.Index
}

// RowsAt gives the rows that an index lists.
func RowsAt(index *engine.Index) Rows { return Rows{tensor.All(index.Len()), index} }

// KeepRows picks or takes along axis 0.
func (t *Tensor) KeepRows(rows Rows) error {
	return t.KeepAlong(0, rows)
}

// moveRows is called for every change of t's rows, just before its arrays change.
func (t *Tensor) moveRows(rows Rows) {
	if earlier := t.moves.Rows; earlier != nil {
		// Only built-in stages use an index, and they change the rows once. So these are both ranges.
		rows.Range = earlier.Pick(rows.Range)
	}
	t.moves.Rows = &rows
}

// Take is np.take along an axis, for whose extent the index was made. Scales and zero points follow their codes;
// it fails if a block has several indices of that axis, but not all.
func (t *Tensor) Take(index *engine.Index, axis int) error {
	if err := t.checkMovable(); err != nil {
		return err
	}
	take := func(a engine.Array) engine.Array { return engine.Take(a, index, axis) }
	var block tensor.Shape
	move, spansRows := take, false
	if q := t.Quant; q != nil {
		block = q.Block.Clone()
		spansRows = axis == 0 && (q.SpansRows || block[0] > 1)
		switch extent := t.Shape()[axis]; {
		case extent == 0:
			move = func(a engine.Array) engine.Array { return a }
		case block[axis] == 1 && (extent > 1 || axis == 0 && !spansRows):
		case block[axis] >= extent:
			block[axis] = index.Len()
			move = func(a engine.Array) engine.Array { return a }
		default:
			return misaligned(q.Block)
		}
	}
	t.moves.Picked = true
	t.MarkAxisChanged(axis)
	t.recordKept(axis, RowsAt(index))
	if axis == 0 {
		t.moveRows(RowsAt(index))
	}
	if t.HasLists() {
		t.takeOfLists(index)
	}
	t.rearrange(take(t.Data), block, move)
	if spansRows {
		t.Quant.SpansRows = true
	}
	return nil
}

package outputs

import (
	"github.com/tproc/tproc/internal/budget"
	"github.com/tproc/tproc/internal/inputs"
)

// HeldBytes is the memory that a dataset's headers and lazy arrays take while it is processed, without a split.
func (a *Arranger) HeldBytes(d *inputs.Dataset) int64 {
	if d.CountsOwnMemory {
		return 0
	}
	bytes := int64(len(d.Tensors)) * (a.bytesPerTensor() + a.Chain.ExtraBytes())
	for _, file := range d.Files {
		bytes += file.HeaderBytes()
		for _, t := range file.Tensors {
			if t.Quant != nil {
				bytes += budget.PerTensorRead + budget.PerTensor
			}
		}
	}
	return bytes
}

func (a *Arranger) bytesPerTensor() int64 {
	return budget.PerTensor + budget.PerStage*int64(a.Chain.Len())
}

// HoldPieces makes room in the budget for the layouts of some pieces, and of the group's files so far.
func (a *Arranger) HoldPieces(g *Group, pieces []Piece) error {
	if len(pieces) < 2 {
		return nil
	}
	files := len(g.Files) + len(pieces)
	each := budget.PerOutput + int64(len(pieces[0].Tensors))*a.bytesPerTensor()
	if table := g.Header.Table; table != nil {
		each += budget.PerColumn * int64(len(table.OtherColumns))
	}
	return a.Budget.Hold(budget.Need{ForInput: a.HeldBytes(g.Dataset) + int64(files)*each, Count: files, What: "outputs"})
}

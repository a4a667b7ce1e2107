package outputs

import (
	"fmt"
	"slices"
)

// splitShares cuts a piece into one for each share. The cuts depend only on the number of rows, so that images and labels
// in separate files stay paired. That is why a cut is never moved to the edge of a quantization block.
func (a *Arranger) splitShares(g *Group, whole Piece) ([]Piece, error) {
	rows, step, err := whole.countRows()
	if err != nil {
		return nil, err
	}
	ends, err := a.Output.Split.Shares.Ends(rows)
	if err != nil {
		return nil, err
	}
	if err := checkCount(int64(len(ends))); err != nil {
		return nil, err
	}
	pieces, err := whole.cut(ends)
	if err != nil {
		return nil, fmt.Errorf("the shares would cut a quantization block of %d rows; split first and then quantize, or dequantize", step)
	}
	if ends[0] == 0 || len(slices.Compact(ends)) < len(pieces) {
		a.Report.Notice(fmt.Sprintf("%s has too few rows for every share to get one, so a file of the split has none", g.Name()))
	}
	return pieces, nil
}

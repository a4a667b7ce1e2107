package stages

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/lazy"
)

// This file has what Fuse and Unfuse both refuse.

// fusedAxis resolves the axis along which t is joined or cut.
func fusedAxis(file *lazy.File, t *lazy.Tensor, given int) (int, error) {
	axis, err := t.Shape().Axis(given)
	switch {
	case err != nil:
		return 0, fmt.Errorf("tensor %q: %w", t.Name, err)
	case axis == 0 && file.Rows != nil:
		return 0, errors.New("in a table, axis 0 is the rows, which all the columns share; give another axis, such as axis: -1")
	}
	return axis, nil
}

// checkBiases refuses to change the weight of a layer and leave its bias, which no model would then load.
func checkBiases(file *lazy.File, taken []*lazy.Tensor, skip []string) error {
	skipped, err := globs.New(skip)
	if err != nil || file.IsExcerpt() {
		return err
	}
	isTaken := make(map[string]bool, len(taken))
	for _, t := range taken {
		isTaken[t.Name] = true
	}
	for _, t := range file.Tensors {
		layer, isBias := strings.CutSuffix(t.Name, ".bias")
		if isBias && isTaken[layer+".weight"] && !isTaken[t.Name] && !skipped.Match(t.Name) {
			return fmt.Errorf("tensor %q would be left without its weight; to take both, end each name in .* and not in .weight; "+
				"to leave the biases, add skip: '*.bias'", t.Name)
		}
	}
	return nil
}

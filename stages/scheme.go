package stages

import (
	"fmt"
	"slices"
)

// Scheme names a runtime's way to quantize a model.
type Scheme string

var ggufSchemes = []string{"q8_0", "q4_0", "q4_k_m", "q5_k_m", "q6_k"}

// Choices lists the schemes.
func (Scheme) Choices() []string { return slices.Clone(ggufSchemes) }

// plan gives the stage that applies the scheme to one file.
func (s Scheme) plan(q *Quantize, step *Step) (Stage, error) {
	if !slices.Contains(ggufSchemes, string(s)) {
		return nil, fmt.Errorf("unknown scheme %q", s)
	}
	types, err := step.File.BlockTypes(s)
	return &toBlockTypes{q, types}, err
}

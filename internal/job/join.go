package job

import (
	"math"
	"slices"

	"github.com/tproc/tproc/internal/errs"
)

// Join says how many files become one.
type Join string

// The ways to join.
const (
	Concat Join = "concat"
	Stack  Join = "stack"
	Mean   Join = "mean"
)

// Choices lists the ways to join.
func (Join) Choices() []string { return []string{string(Concat), string(Stack), string(Mean)} }

func (j *Job) checkJoin() error {
	in := &j.Input
	var sum, magnitude float64
	for _, weight := range in.Weights {
		sum += weight
		magnitude += math.Abs(weight)
	}
	switch {
	case in.Join != "" && !slices.Contains(in.Join.Choices(), string(in.Join)):
		return errs.Invalidf("join is %q; use concat, stack or mean", in.Join)
	case in.Weights == nil:
		return nil
	case in.Join != Mean:
		return errs.Invalidf("weights is for join: mean; set that, or leave weights out")
	case math.IsNaN(magnitude) || math.IsInf(magnitude, 0):
		return errs.Invalidf("weights must be finite numbers")
	// Weights such as 0.1, 0.2 and -0.3 miss zero only by their rounding.
	case math.Abs(sum) <= 1e-12*magnitude:
		return errs.Invalidf("the weights add up to zero, and a mean is divided by their sum")
	}
	return nil
}

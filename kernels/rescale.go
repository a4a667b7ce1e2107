package kernels

import (
	"math"

	"github.com/tproc/tproc/tensor"
)

// Rescale gives rows of float64s a new Euclidean norm, and rounds them once to float16, bfloat16, float32 or float64.
type Rescale struct{ to widened }

// NewRescale prepares for results of type t.
func NewRescale(t tensor.Type) *Rescale { return &Rescale{widenedOf(t)} }

// Apply writes x * (norm / sqrt(sumSquares)), where x is all or part of a row whose squares add up to sumSquares. A value
// that is not finite stays so. If it refuses a value, it returns the first, and dst is unspecified. It refuses all finite
// values if the sum is zero or is not finite.
func (r *Rescale) Apply(dst []byte, x []float64, norm, sumSquares float64) *Refusal {
	dst = dst[:len(x)*r.to.Size()]
	factor := norm / math.Sqrt(sumSquares)
	if !isFinite(sumSquares) {
		factor = standardNaN // an infinite sum would silently zero the row
	}
	done := vectorPart(len(x), vectorStep)
	if done > 0 && !r.to.multiplyTo.runWith(dst, x[:done], factor) {
		done = 0
	}
	for i := done; i < len(x); i++ {
		if !isFinite(x[i]) {
			r.to.put(dst, i, x[i])
		} else if product := x[i] * factor; !r.to.put(dst, i, product) {
			return &Refusal{i, product}
		}
	}
	return nil
}

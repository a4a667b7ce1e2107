package kernels

import (
	"fmt"
	"math"
	"testing"

	"github.com/tproc/tproc/tensor"
)

// Reading 16-bit values as they are stored must give the same as casting them to float32 first.
func TestFloatsAreReadAsCastsGiveThem(test *testing.T) {
	t := newTester(test)
	q := mustQuantizer(test, QuantSpec{Code: tensor.Uint8})
	const n = 1 << 16
	codes := make([]uint16, n)
	for i, code := range t.Perm(n) {
		codes[i] = uint16(code)
	}
	for _, of := range []tensor.Type{tensor.Float16, tensor.BFloat16} {
		format, _ := FloatFormatOf(of)
		stored, wide := format.Floats(view[byte](codes)), make([]float32, n)
		mustCast(test, of, tensor.Float32, CastOptions{}).Apply(view[byte](wide), stored.data)
		for _, group := range []int{1, 3, 16, 32, 100, 300} {
			// Each value is alone in a group of zeros, so that it sets the range.
			sparse, want := make([]uint16, n*group), make([]float32, 2*n)
			for i, v := range wide {
				sparse[i*group+i%group] = codes[i]
				want[i], want[n+i] = lesser(v, 0), greater(v, 0)
			}
			onEveryTier(func() {
				got := make([]float32, 2*n)
				RangeGroups(got[:n], got[n:], format.Floats(view[byte](sparse)), group)
				expect(test, fmt.Sprint(of, " ranges of ", group), got, want)
			})
		}

		// Quantize up to each NaN in turn.
		scale := generate(n, func() float32 { return float32(math.Exp2(20*t.Float64() - 15)) })
		onEveryTier(func() {
			got, want := make([]byte, n), make([]byte, n)
			for start := 0; start < n; {
				end := min(n, start+600)
				nan := q.ApplyFloats(got[start:], stored.Slice(start, end), scale[start:], nil, 1)
				expect(test, "NaN", []int{nan}, []int{firstNaN(wide[start:end])})
				if nan >= 0 {
					end = start + nan
				}
				q.ApplyFloats(got[start:], stored.Slice(start, end), scale[start:], nil, 1)
				q.Apply(want[start:], wide[start:end], scale[start:], nil, 1)
				expect(test, fmt.Sprint(of, " codes"), got[start:end], want[start:end])
				start = end + 1
			}
		})
	}
}

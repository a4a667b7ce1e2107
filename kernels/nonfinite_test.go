package kernels

import (
	"bytes"
	"math"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/tensor"
)

func TestNanToNumReplacesOnlyWhatIsNotFinite(t *testing.T) {
	for _, of := range numericTypes() {
		if !of.IsFloat() {
			continue
		}
		const count = 100_003
		size := of.Size()
		src, values := seeded.Bytes(count*size), make([]float64, count)
		edges := []float64{math.Inf(1), math.Inf(-1), math.NaN(), math.MaxFloat32, -math.MaxFloat64, math.MaxFloat64}
		narrow := must.Get(NewCast(tensor.Float64, of, CastOptions{Overflow: tensor.OverflowInf}))
		narrow.Apply(src, tensor.AsBytes(edges))
		narrow.Apply(src[len(src)-3*size:], tensor.AsBytes(edges[:3])) // the tail is not vectorized
		must.Get(NewCast(of, tensor.Float64, CastOptions{})).Apply(tensor.AsBytes(values), src)

		with := Replacements{bytes.Repeat([]byte{1}, size), bytes.Repeat([]byte{2}, size), bytes.Repeat([]byte{0x83}, size)}
		want := bytes.Clone(src)
		for i, x := range values {
			switch {
			case math.IsNaN(x):
				copy(want[i*size:], with.NaN)
			case math.IsInf(x, 1):
				copy(want[i*size:], with.PosInf)
			case math.IsInf(x, -1):
				copy(want[i*size:], with.NegInf)
			}
		}
		NanToNum(of, src, src, with)
		if !bytes.Equal(src, want) {
			t.Errorf("%v differs from a plain loop", of)
		}
	}
}

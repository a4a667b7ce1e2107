package kernels

import (
	"encoding/hex"
	"math"
	"strconv"

	"github.com/tproc/tproc/tensor"
)

// FormatValue gives the shortest text that reads back as the same element of type t.
// Whole floats below 1e16 keep all their digits, and an opaque element is shown in hexadecimal.
func FormatValue(t tensor.Type, element []byte) string {
	element = element[:t.Size()]
	e := elementOf(t)
	switch {
	case !t.IsNumeric():
		return "0x" + hex.EncodeToString(element)
	case e.storage == storedBool:
		return strconv.FormatBool(element[0] != 0)
	case e.storage == storedUint64:
		return strconv.FormatUint(view[uint64](element)[0], 10)
	case t.IsInteger():
		return strconv.FormatInt(widenIntegers(make([]int64, 1), element, &e)[0], 10)
	}
	v := widenFloats(make([]float64, 1), element, &e)[0]
	switch {
	case v != v:
		return "nan"
	case math.IsInf(v, 1):
		return "inf"
	case math.IsInf(v, -1):
		return "-inf"
	case v == math.Trunc(v) && math.Abs(v) < 1e16:
		return strconv.FormatFloat(v, 'f', 0, 64)
	case e.mini.width != 0:
		return formatFloat(shortestDecimal(v, &e.mini), 64)
	}
	return formatFloat(v, t.Bits())
}

// formatFloat uses an exponent where Python does.
func formatFloat(v float64, bits int) string {
	if size := math.Abs(v); size < 1e-4 || size >= 1e16 {
		return strconv.FormatFloat(v, 'e', -1, bits)
	}
	return strconv.FormatFloat(v, 'f', -1, bits)
}

// shortestDecimal finds the number with the fewest decimal digits that rounds to v.
func shortestDecimal(v float64, f *minifloat) float64 {
	// At a power of two, the gap to the next value is twice as wide above as below. So the nearest short decimal may
	// round to the value below, while a farther one above v still rounds to v. Try both.
	above := v * (1 + 1/float64(int(4)<<f.mantissa))
	for decimals := 0; ; decimals++ {
		for _, target := range []float64{v, above} {
			short, err := strconv.ParseFloat(strconv.FormatFloat(target, 'e', decimals, 64), 64)
			if err == nil && float64(f.round(narrowToOdd(short))) == v {
				return short
			}
		}
	}
}

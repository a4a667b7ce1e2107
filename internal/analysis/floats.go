package analysis

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tproc/tproc/tensor"
)

// precision is the most digits that NumPy prints after the point.
const precision = 8

// alignFloats rewrites the shortest text of each finite value in the one notation that NumPy would choose
// for them all, and pads it on the right so that the points line up.
func alignFloats(words []string, values []float64, t tensor.Type) {
	notation := notationFor(values, t)
	digits, exponentDigits := 0, 0
	for i, v := range values {
		if isFinite(v) {
			words[i] = shortest(words[i], v, t, notation)
			_, fraction, exponent := splitDecimal(words[i])
			digits = max(digits, len(fraction))
			exponentDigits = max(exponentDigits, len(exponent)-1)
		}
	}
	for i, v := range values {
		if !isFinite(v) {
			continue
		}
		whole, fraction, exponent := splitDecimal(words[i])
		if notation == 'f' {
			words[i] = fmt.Sprintf("%s.%-*s", whole, digits, fraction)
			continue
		}
		if len(fraction) < digits {
			whole, fraction, exponent = splitDecimal(strconv.FormatFloat(v, 'e', digits, 64))
		}
		words[i] = fmt.Sprintf("%s.%se%c%0*s", whole, fraction, exponent[0], exponentDigits, exponent[1:])
	}
}

func notationFor(values []float64, t tensor.Type) byte {
	least, greatest := math.Inf(1), 0.0
	for _, v := range values {
		if isFinite(v) && v != 0 {
			least, greatest = min(least, math.Abs(v)), max(greatest, math.Abs(v))
		}
	}
	// From the cutoff up, the type is too coarse for every digit before the point to be significant.
	cutoff := 1e3
	switch t {
	case tensor.Float32:
		cutoff = 1e6
	case tensor.Float64:
		cutoff = 1e8
	}
	if greatest >= cutoff || least < 1e-4 || greatest/least > 1000 {
		return 'e'
	}
	return 'f'
}

// shortest writes a value in a notation with as few digits as its type allows, and no more than precision.
func shortest(word string, v float64, t tensor.Type, notation byte) string {
	short, _ := strconv.ParseFloat(word, 64) // kernels.FormatValue wrote it
	text := strconv.FormatFloat(short, notation, -1, 64)
	if t == tensor.Float32 {
		text = strconv.FormatFloat(v, notation, -1, 32) // word has every digit of a whole number
	}
	if _, fraction, _ := splitDecimal(text); len(fraction) <= precision {
		return text
	}
	whole, fraction, exponent := splitDecimal(strconv.FormatFloat(v, notation, precision, 64))
	return whole + "." + strings.TrimRight(fraction, "0") + "e" + exponent
}

func splitDecimal(text string) (whole, fraction, exponent string) {
	text, exponent, _ = strings.Cut(text, "e")
	whole, fraction, _ = strings.Cut(text, ".")
	return whole, fraction, exponent
}

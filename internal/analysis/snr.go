package analysis

import (
	"math"
)

// power is the mean of the squares of b, and of a - b, over the pairs in which both values are finite.
type power struct {
	signal, noise float64
	count         int64
}

// decibels is the SNR. The noise must not be zero.
func (p power) decibels() Float { return Float(10 * (math.Log10(p.signal) - math.Log10(p.noise))) }

// isSignal reports whether an entry's values may count in the overall SNR. Integers and ids may not: position ids would
// swamp the weights, and a wrong index is no small error. The elements of a copy-only tensor are not its values.
func (e entry) isSignal() bool {
	if e.optional() || !e.isTensor() || e.tensor.CopyOnly != "" {
		return false
	}
	return e.tensor.Type().IsFloat() || e.tensor.Quantized()
}

// IsLost reports whether the error is as large as the values, as when they were zeroed. Other tensors must not hide that.
func (c *Comparison) IsLost() bool { return c.InSNR && c.SNR <= 0 }

// isUnchangedScalar is true of a constant such as GPT-J's masked_bias of -1e9, which would swamp the weights.
func (c *Comparison) isUnchangedScalar() bool { return c.Count == 1 && c.Max == 0 }

// leastNormal is the least float64 that has all its digits.
const leastNormal = 0x1p-1022

// overallSNR is the total power of the signal over that of the error, in decibels, for the comparisons marked InSNR.
// It is nil if they hold no pair to measure.
func overallSNR(comparisons []*Comparison) *Float {
	var (
		signal, noise exactSum
		count         int64
		largest       Float
	)
	for _, c := range comparisons {
		if !c.InSNR {
			continue
		}
		if !c.isUnchangedScalar() {
			signal.add(c.power.signal, float64(c.power.count))
		}
		noise.add(c.power.noise, float64(c.power.count))
		count += c.power.count
		largest = max(largest, c.Max)
	}
	switch {
	case !isFinite(float64(largest)):
		return new(Float(math.Inf(-1)))
	case count == 0:
		return nil
	case largest == 0:
		return new(Float(math.Inf(1)))
	}
	total := power{signal.over(count), noise.over(count), count}
	// The squares of float64s can leave its range. The ratio is then unknown, and must not pass for infinite.
	if !isFinite(total.signal) || total.noise < leastNormal {
		return new(Float(math.NaN()))
	}
	return new(total.decibels())
}

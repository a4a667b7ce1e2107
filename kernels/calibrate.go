package kernels

import "math"

// Calibrate computes the scale and zero point of each block, from the range of its values: low[i] <= 0 <= high[i]. No
// two slices may overlap, and zero may be nil if it is not wanted. It returns the index of the first block that holds
// an infinity, or -1.
func (q *Quantizer) Calibrate(scale, zero, low, high []float32) (bad int) {
	var unwanted [stripLength / 4]float32
	for start := 0; start < len(low); start += len(unwanted) {
		end := min(start+len(unwanted), len(low))
		zeros := unwanted[:]
		if zero != nil {
			zeros = zero[start:end]
		}
		if bad := q.calibrateStrip(scale[start:end], zeros, low[start:end], high[start:end]); bad >= 0 {
			return start + bad
		}
	}
	return -1
}

func (q *Quantizer) calibrateStrip(scale, zero, low, high []float32) (bad int) {
	done := vectorPart(len(low), vectorStep)
	if done > 0 && q.calibrate.run(&arguments{
		dst: address(scale), src: address(zero), first: address(low), second: address(high), n: done,
		constants: floatConstants(q.least, q.greatest, q.divisor, q.emptyScale, q.middle),
	}) {
		done = 0
	}
	for i := done; i < len(low); i++ {
		s := q.scale(low[i], high[i])
		if !(s <= math.MaxFloat32) {
			return i
		}
		if s == 0 {
			s = q.emptyScale
		}
		scale[i] = s
		zero[i] = q.middle
		if !q.symmetric {
			zero[i] = unsignedZero(q.clamp(roundEven(q.least - low[i]/s)))
		}
	}
	return -1
}

func (q *Quantizer) scale(low, high float32) float32 {
	if q.symmetric {
		return q.precision.round(max(high, -low) / q.divisor)
	}
	if span := high - low; span <= math.MaxFloat32 {
		return span / q.divisor
	}
	return high/q.divisor - low/q.divisor
}

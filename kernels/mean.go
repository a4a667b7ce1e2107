package kernels

import (
	"math"

	"github.com/tproc/tproc/tensor"
)

// Mean averages arrays of float16, bfloat16, float32 or float64, as np.average does along a new first axis in float64.
//
// Each sum starts from zero, and takes the product of each input and its weight in order, with no fused multiply-add. It is
// divided by the sum of the weights, and rounded once. An input that is not finite gives what IEEE 754 does.
type Mean struct {
	typ     widened
	weights []float64
	total   float64
}

// NewMean prepares for one input of type t for each weight.
func NewMean(t tensor.Type, weights []float64) *Mean {
	return &Mean{widenedOf(t), weights, SumWeights(weights)}
}

// SumWeights gives the divisor of a Mean. It adds in NumPy's order, which is pairwise from eight values on.
func SumWeights(weights []float64) (sum float64) {
	const lanes, longestRun = 8, 128
	if len(weights) > longestRun {
		half := len(weights) / 2 &^ (lanes - 1)
		return SumWeights(weights[:half]) + SumWeights(weights[half:])
	}
	whole := len(weights) &^ (lanes - 1)
	var p [lanes]float64
	for i, weight := range weights[:whole] {
		p[i%lanes] += weight
	}
	sum = ((p[0] + p[1]) + (p[2] + p[3])) + ((p[4] + p[5]) + (p[6] + p[7]))
	for _, weight := range weights[whole:] {
		sum += weight
	}
	return sum
}

// meanStrip is how many sums stay in the first-level cache while each input is added.
const meanStrip = 512

var zeroSums [meanStrip]float64

// Add takes the same values of one or more inputs, from the one numbered first on. The call that takes the last input
// writes the means to dst. If there are several calls, sums holds a running sum for each value between them.
// If it refuses a value, it returns the first, and dst and sums are unspecified.
func (m *Mean) Add(dst []byte, sums []float64, first int, inputs [][]byte) *Refusal {
	b := meanBatch{Mean: m, dst: dst, sums: sums, inputs: inputs, first: first, last: first+len(inputs) == len(m.weights)}
	n := len(inputs[0]) / m.typ.Size()
	var buffer [2*meanStrip + cacheLineSlack]float32
	strip := view[float64](onCacheLine(buffer[:]))
	for start := 0; start < n; start += meanStrip {
		end := min(start+meanStrip, n)
		done := vectorPart(end-start, vectorStep)
		if done > 0 && !b.addVector(strip[:done], start) {
			done = 0
		}
		for i := start + done; i < end; i++ {
			if refusal := b.addPlain(i); refusal != nil {
				return refusal
			}
		}
	}
	return nil
}

// meanBatch is one call of Mean.Add.
type meanBatch struct {
	*Mean
	dst    []byte
	sums   []float64
	inputs [][]byte
	first  int
	last   bool
}

// addVector takes as many values from start on as strip holds. If any result is not finite, it leaves the running sums as
// they were and reports false.
func (b *meanBatch) addVector(strip []float64, start int) (finite bool) {
	size := b.typ.Size()
	end := start + len(strip)
	a := arguments{dst: address(strip), first: address(zeroSums[:]), n: len(strip)}
	if b.first > 0 {
		a.first = address(b.sums[start:end])
	}
	for i, input := range b.inputs {
		a.src = address(input[start*size : end*size])
		a.constants[0] = math.Float64bits(b.weights[b.first+i])
		b.typ.addWeighted.run(&a)
		a.first = a.dst
	}
	if b.last {
		return b.typ.divideTo.runWith(b.dst[start*size:end*size], strip, b.total)
	}
	finite = multiplyToFloat64.runWith(view[byte](strip), strip, 1)
	if finite {
		copy(b.sums[start:end], strip)
	}
	return finite
}

func (b *meanBatch) addPlain(at int) *Refusal {
	sum := 0.0
	if b.first > 0 {
		sum = b.sums[at]
	}
	for i, input := range b.inputs {
		x := b.typ.at(input, at)
		next := sum + float64(x*b.weights[b.first+i]) // the conversion keeps the compiler from fusing the two
		if !isFinite(next) && isFinite(sum) && isFinite(x) {
			return &Refusal{at, next}
		}
		sum = next
	}
	if !b.last {
		b.sums[at] = standardized(sum)
		return nil
	}
	mean := standardized(sum / b.total)
	if !b.typ.put(b.dst, at, mean) && isFinite(sum) {
		return &Refusal{at, mean}
	}
	return nil
}

func standardized(v float64) float64 {
	if v != v {
		return standardNaN
	}
	return v
}

package analysis

import (
	"math"
	"math/big"
	"math/bits"
	"slices"
)

// exactSum never rounds, so that the order in which threads deliver their terms does not matter.
// It adds in fixed point, since big.Float would take longer than summarizing the few hundred values behind a term.
type exactSum struct {
	positive, negative fixedPoint
	overflow           float64 // the sum of the terms that are not finite
}

// product holds the product of three mantissas, shifted by less than a word. Its low word comes first.
type product [4]uint64

// add adds the product of up to three factors.
func (s *exactSum) add(factors ...float64) {
	const fractionBits, bias = 52, 1023
	var term product
	exponent, sign := 0, uint64(0)
	for i, factor := range factors {
		if !isFinite(factor) {
			s.overflow += factor
			return
		}
		if factor == 0 {
			return // its exponent would only add words
		}
		pattern := math.Float64bits(factor)
		biased := pattern << 1 >> (fractionBits + 1)
		leadingBit := min(biased, 1) // zero in a subnormal
		term.multiply(pattern&(1<<fractionBits-1)|leadingBit<<fractionBits, i)
		exponent += int(max(biased, 1)) - bias - fractionBits
		sign ^= pattern >> 63
	}
	term.multiply(1<<(exponent&63), len(factors))
	if sign == 0 {
		s.positive.add(term[:len(factors)+1], exponent>>6)
	} else {
		s.negative.add(term[:len(factors)+1], exponent>>6)
	}
}

// multiply multiplies the product of so many factors by one more. Each factor adds at most a word.
func (p *product) multiply(by uint64, factors int) {
	if factors == 0 {
		p[0] = by
		return
	}
	var carry uint64
	for i := range factors {
		high, low := bits.Mul64(p[i], by)
		p[i], carry = bits.Add64(low, carry, 0)
		carry += high
	}
	p[factors] = carry
}

// exactBits is enough precision for any sum of such products. big.Float pays only for the bits in use.
const exactBits = 6500

// value returns the sum of the finite terms.
func (s *exactSum) value() *big.Float {
	sum := s.positive.value()
	return sum.Sub(sum, s.negative.value())
}

// over returns the sum divided by count, which must be positive.
func (s *exactSum) over(count int64) float64 { return rounded(s.value(), count) + s.overflow }

// rounded returns sum divided by count, with one rounding.
func rounded(sum *big.Float, count int64) float64 {
	quotient, _ := new(big.Float).SetPrec(53).Quo(sum, new(big.Float).SetInt64(count)).Float64()
	return quotient
}

// fixedPoint is the sum of words[i] * 2^(64*(first+i)). It has only the words that its terms have reached.
type fixedPoint struct {
	words []uint64
	first int
}

// add adds term * 2^(64*position).
func (f *fixedPoint) add(term []uint64, position int) {
	if f.words == nil {
		f.first = position
	}
	if position < f.first {
		f.words = slices.Concat(make([]uint64, f.first-position), f.words)
		f.first = position
	}
	at := position - f.first
	if missing := at + len(term) - len(f.words); missing > 0 {
		f.words = slices.Concat(f.words, make([]uint64, missing))
	}
	var carry uint64
	for _, word := range term {
		f.words[at], carry = bits.Add64(f.words[at], word, carry)
		at++
	}
	for ; carry > 0; at++ {
		if at == len(f.words) {
			f.words = append(f.words, 0)
		}
		f.words[at], carry = bits.Add64(f.words[at], 0, carry)
	}
}

func (f *fixedPoint) value() *big.Float {
	var whole, word big.Int
	for _, w := range slices.Backward(f.words) {
		whole.Lsh(&whole, 64).Add(&whole, word.SetUint64(w))
	}
	value := new(big.Float).SetPrec(exactBits).SetInt(&whole)
	return value.SetMantExp(value, 64*f.first)
}

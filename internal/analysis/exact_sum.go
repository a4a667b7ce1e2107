package analysis

import (
	"math/big"
)

// exactBits is enough precision for any sum of squares of float64s. big.Float pays only for the bits in use.
const exactBits = 4500

// exactSum never rounds, so that the order in which threads deliver their terms does not matter.
type exactSum struct {
	sum, term, factor big.Float
	overflow          float64 // the sum of the terms that are not finite
}

// add adds the product of the factors.
func (s *exactSum) add(factors ...float64) {
	s.term.SetPrec(exactBits).SetInt64(1)
	for _, factor := range factors {
		if !isFinite(factor) {
			s.overflow += factor
			return
		}
		s.term.Mul(&s.term, s.factor.SetFloat64(factor))
	}
	s.sum.Add(&s.sum, &s.term)
}

// over returns the sum divided by count, which must be positive.
func (s *exactSum) over(count int64) float64 {
	quotient, _ := new(big.Float).SetPrec(53).Quo(&s.sum, new(big.Float).SetInt64(count)).Float64()
	return quotient + s.overflow
}

package decimal

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"sync"
)

// The powers of ten that the floats of every type are divided by.
const leastPower, greatestPower = -324, 292

// reciprocals holds the first 128 bits of 10^-k, for each k from leastPower on.
type reciprocals [greatestPower - leastPower + 1]struct{ high, low uint64 }

var loadReciprocals = sync.OnceValue(func() *reciprocals {
	table := new(reciprocals)
	ten := big.NewInt(10)
	// This starts as 10^-leastPower, with enough binary places that the last row still has 128 bits.
	scaled := new(big.Int).Exp(ten, big.NewInt(-leastPower), nil)
	scaled.Lsh(scaled, 128+4*greatestPower)
	var first big.Int
	var bytes [16]byte
	for i := range table {
		first.Rsh(scaled, uint(scaled.BitLen()-128)).FillBytes(bytes[:])
		table[i].high = binary.BigEndian.Uint64(bytes[:])
		table[i].low = binary.BigEndian.Uint64(bytes[8:])
		scaled.Quo(scaled, ten)
	}
	return table
})

// Logarithms, with 20 binary places.
const (
	log10Of2             = 315653
	log10OfThreeQuarters = -131008
	log2Of10             = 3483294
)

const (
	// one is 1 in the fixed point that distances are measured in.
	one = 1 << 60
	// roundingError bounds the error of those distances.
	roundingError = 3
	// lastTie is the greatest k for which a multiple of 10^(k+1) can lie exactly between two float64 values.
	lastTie = 22
)

// scale measures the floats of one exponent in units of 10^k.
//
// As in Giulietti's Schubfach algorithm, k is chosen so that the values which round to a float span from 1 to 10 units.
// They then include at most one multiple of ten units, which is the shortest decimal, and otherwise the whole number of
// units just below or just above the float.
type scale struct {
	// A float is significand * factor * (high:low) / 2^128 units.
	factor, high, low uint64
	// A decimal must lie less than this far above and below the float.
	above, below uint64
	// tie is added to both for an even significand, since a tie rounds to it, as 1e23 does.
	tie uint64
	k   int
}

// newScales gives two scales for each exponent of a type. The second is for its power of two, below which the floats are
// twice as close together.
func (f *floatType) newScales() []scale {
	table := loadReciprocals()
	scales := make([]scale, 2*max(f.largest>>f.mantissa, 1))
	for i := range scales {
		exponent := f.leastExponent + i/2
		uneven := oneIf(i%2 == 1 && exponent > f.leastExponent)
		k := (exponent*log10Of2 + uneven*log10OfThreeQuarters) >> 20
		reciprocal := table[k-leastPower]
		shift := exponent + (-k*log2Of10)>>20 + 1 // from 1 to 4
		halfGap := reciprocal.high >> (5 - shift)
		margin := halfGap>>f.guard + roundingError
		scales[i] = scale{
			factor: 1 << shift, high: reciprocal.high, low: reciprocal.low,
			above: halfGap - margin, below: halfGap>>uneven - margin, k: k,
		}
		if f.guard == noGuard && k >= 0 && k <= lastTie {
			scales[i].tie = 2 * margin
		}
	}
	return scales
}

// shorten replaces each general number with the decimal that has the fewest digits among those that round to it.
// Of several, it takes the nearest. The digits may end in zeros.
func shorten(strip []number) {
	for i := range strip {
		x := &strip[i]
		if x.class != general {
			continue
		}
		s := x.scale
		// The float is units + fraction/2^64.
		rest, _ := bits.Mul64(x.digits*s.factor, s.low)
		units, fraction := bits.Mul64(x.digits*s.factor, s.high)
		fraction, carry := bits.Add64(fraction, rest, 0)
		units += carry
		tie := s.tie & (x.digits%2 - 1)
		above, below := s.above+tie, s.below+tie

		// The choices are hard to predict, so they are made without branches.
		roundsUp := oneIf(fraction|units&1 > 1<<63) | oneIf(fraction>>4 >= below)
		digits := units + uint64(roundsUp)
		tens := units / 10 * 10
		pastTens := (units-tens)*one + fraction>>4
		if tens == 0 {
			above = 0 // 10 is no shorter than a nearer digit
		}
		if pastTens < below {
			digits = tens
		}
		if pastTens > 10*one-above {
			digits = tens + 10
		}
		x.digits = digits
	}
}

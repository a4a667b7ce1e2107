package kernels

import (
	"encoding/binary"
	"math"
	"math/big"

	"github.com/tproc/tproc/tensor"
)

// The oracle casts with math/big, from the formats' published parameters, and shares no code with the kernels.

type floatFormat struct{ exponentBits, mantissaBits int }

var floatFormats = map[tensor.Type]floatFormat{
	tensor.Float8E4M3: {4, 3}, tensor.Float8E5M2: {5, 2}, tensor.Float16: {5, 10},
	tensor.BFloat16: {8, 7}, tensor.Float32: {8, 23}, tensor.Float64: {11, 52},
}

// exact is a value at full precision. If Float is nil it is a NaN, whose payload is aligned to the top bit.
type exact struct {
	*big.Float
	negative bool
	payload  uint64
}

func bitsAt(data []byte, size, index int) uint64 {
	var word [8]byte
	copy(word[:], data[index*size:][:size])
	return binary.LittleEndian.Uint64(word[:])
}

func appendBits(data []byte, size int, bits uint64) []byte {
	return binary.LittleEndian.AppendUint64(data, bits)[:len(data)+size]
}

func exactOf(t tensor.Type, bits uint64) exact {
	width := 8 * t.Size()
	negative := bits>>(width-1) == 1
	switch t.Kind() {
	case tensor.KindBool:
		return exact{Float: new(big.Float).SetUint64(min(bits, 1))}
	case tensor.KindUint:
		return exact{Float: new(big.Float).SetUint64(bits)}
	case tensor.KindInt:
		return exact{Float: new(big.Float).SetInt64(int64(bits<<(64-width)) >> (64 - width)), negative: negative}
	}
	f := floatFormats[t]
	top := 1<<f.exponentBits - 1
	exponent, mantissa := int(bits>>f.mantissaBits)&top, bits&(1<<f.mantissaBits-1)
	switch {
	case t == tensor.Float8E4M3 && bits&0x7f == 0x7f:
		return exact{negative: negative}
	case t != tensor.Float8E4M3 && exponent == top && mantissa != 0:
		return exact{negative: negative, payload: mantissa << (64 - f.mantissaBits)}
	case t != tensor.Float8E4M3 && exponent == top:
		return exact{Float: new(big.Float).SetInf(negative), negative: negative}
	case exponent > 0:
		mantissa |= 1 << f.mantissaBits
	}
	v := math.Ldexp(float64(mantissa), max(exponent, 1)-top/2-f.mantissaBits)
	if negative {
		v = -v
	}
	return exact{Float: big.NewFloat(v), negative: negative}
}

var oneHalf = big.NewFloat(0.5)

func roundExact(v *big.Float, mode tensor.Rounding) *big.Int {
	whole, accuracy := v.Int(nil)
	if v.IsInt() && accuracy == big.Exact || mode != tensor.RoundEven && mode != tensor.RoundAway {
		return whole
	}
	rest := new(big.Float).Sub(v, new(big.Float).SetInt(whole))
	if side := rest.Abs(rest).Cmp(oneHalf); side > 0 || side == 0 && (mode == tensor.RoundAway || whole.Bit(0) == 1) {
		whole.Add(whole, big.NewInt(int64(v.Sign())))
	}
	return whole
}

func (v exact) as(t tensor.Type, o CastOptions) (bits uint64, fits bool) {
	switch {
	case t.IsFloat():
		bits, fits = v.asFloat(t, o.Overflow)
		if v.negative {
			bits |= 1 << (t.Bits() - 1)
		}
		return bits, fits
	case t.IsInteger():
		bits, fits = v.asInteger(t, o)
		switch t {
		case tensor.Int4:
			bits = uint64(int8(bits<<4) >> 4)
		case tensor.Uint4:
			bits &= 15
		}
		return bits & (math.MaxUint64 >> (64 - 8*t.Size())), fits
	case v.Float != nil && v.Sign() == 0:
		return 0, true
	}
	return 1, true
}

func (v exact) asFloat(t tensor.Type, overflow tensor.Overflow) (magnitude uint64, fits bool) {
	f := floatFormats[t]
	infinity := uint64(1<<f.exponentBits-1) << f.mantissaBits
	if t == tensor.Float8E4M3 {
		infinity = 0x7f
	}
	switch {
	case v.Float == nil:
		return infinity | (v.payload|1<<63)>>(64-f.mantissaBits), true
	case v.IsInf() && t != tensor.Float8E4M3:
		return infinity, true
	case v.Sign() == 0:
		return 0, true
	case !v.IsInf():
		least := 2 - 1<<(f.exponentBits-1)
		exponent := max(v.MantExp(nil)-1, least)
		scaled := new(big.Float).SetMantExp(v.Float, f.mantissaBits-exponent)
		magnitude = uint64(exponent-least)<<f.mantissaBits + roundExact(scaled.Abs(scaled), tensor.RoundEven).Uint64()
		if magnitude < infinity {
			return magnitude, true
		}
	}
	if overflow == tensor.OverflowSaturate {
		return infinity - 1, true
	}
	return infinity, overflow == tensor.OverflowInf
}

var low64 = new(big.Int).SetUint64(math.MaxUint64)

func (v exact) asInteger(t tensor.Type, o CastOptions) (bits uint64, fits bool) {
	saturate := o.Overflow == tensor.OverflowSaturate
	least, greatest := int64(0), uint64(math.MaxUint64)>>(64-t.Bits())
	if t.Kind() == tensor.KindInt {
		greatest /= 2
		least = -int64(greatest) - 1
	}
	if v.Float == nil {
		return 0, saturate
	}
	if !v.IsInf() {
		whole := roundExact(v.Float, o.Rounding)
		inside := whole.IsUint64() && whole.Uint64() <= greatest || whole.Sign() < 0 && whole.IsInt64() && whole.Int64() >= least
		if inside || o.Overflow == tensor.OverflowWrap {
			return whole.And(whole, low64).Uint64(), true
		}
	}
	if v.negative {
		return uint64(least), saturate
	}
	return greatest, saturate
}

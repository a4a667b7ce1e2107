package analysis

import (
	"math"
	"strconv"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Float is a float64 that JSON can always hold: NaN and the infinities become "nan", "inf" and "-inf".
type Float float64

// String gives six significant digits.
func (f Float) String() string {
	if !isFinite(float64(f)) {
		return kernels.FormatValue(tensor.Float64, tensor.AsBytes([]Float{f}))
	}
	return strconv.FormatFloat(float64(f), 'g', 6, 64)
}

// MarshalJSON gives every digit.
func (f Float) MarshalJSON() ([]byte, error) {
	if !isFinite(float64(f)) {
		return strconv.AppendQuote(nil, f.String()), nil
	}
	return strconv.AppendFloat(nil, float64(f), 'g', -1, 64), nil
}

// Number is the value of one element.
type Number struct {
	Float Float
	// Integer has the digits of an element of an integer type, which Float may have rounded.
	Integer string
}

// numberAt reads the element at an index of data, which has type t. stored is its type before it was widened to t.
func numberAt(data []byte, at int, t, stored tensor.Type) Number {
	switch t {
	case tensor.Float32:
		return numberOf(float64(tensor.As[float32](data)[at]), stored)
	case tensor.Int64:
		return wideNumber(tensor.As[int64](data)[at])
	case tensor.Uint64:
		return wideNumber(tensor.As[uint64](data)[at])
	}
	return numberOf(tensor.As[float64](data)[at], stored)
}

func numberOf(value float64, stored tensor.Type) Number {
	if stored.IsFloat() {
		return Number{Float: Float(value)}
	}
	return wideNumber(int64(value))
}

type wideInteger interface{ int64 | uint64 }

func wideNumber[T wideInteger](value T) Number {
	if value < 0 {
		return Number{Float(value), strconv.FormatInt(int64(value), 10)}
	}
	return Number{Float(value), strconv.FormatUint(uint64(value), 10)}
}

// String gives all the digits of an integer, and six of a float.
func (n Number) String() string {
	if n.Integer != "" {
		return n.Integer
	}
	return n.Float.String()
}

// Full gives enough digits to tell a value from its neighbours in float32, or else in float64.
func (n Number) Full() string {
	if n.Integer != "" {
		return n.Integer
	}
	if narrow := float32(n.Float); Float(narrow) == n.Float {
		return kernels.FormatValue(tensor.Float32, tensor.AsBytes([]float32{narrow}))
	}
	return kernels.FormatValue(tensor.Float64, tensor.AsBytes([]Float{n.Float}))
}

// MarshalJSON gives every digit.
func (n Number) MarshalJSON() ([]byte, error) {
	if n.Integer != "" {
		return []byte(n.Integer), nil
	}
	return n.Float.MarshalJSON()
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

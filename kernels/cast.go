package kernels

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/tensor"
)

// CastOptions are the modes of a cast. The zero value refuses overflow and rounds floats to integers toward zero.
type CastOptions struct {
	Overflow tensor.Overflow
	Rounding tensor.Rounding
}

// Cast converts elements of one type to another, with one rounding.
type Cast struct {
	from, to element
	options  CastOptions
	route    vectorRoute
}

// element is a numeric type in a form that is quick to switch on.
type element struct {
	tensor.Type
	storage storage
	mini    minifloat
}

type storage uint8

const (
	storedBool storage = iota
	storedInt8
	storedInt16
	storedInt32
	storedInt64
	storedUint8
	storedUint16
	storedUint32
	storedUint64
	storedMini8
	storedMini16
	storedFloat32
	storedFloat64
)

func elementOf(t tensor.Type) element {
	widthRank := storage(slices.Index([]int{1, 2, 4, 8}, t.Size()))
	switch t.Kind() {
	case tensor.KindInt:
		return element{Type: t, storage: storedInt8 + widthRank}
	case tensor.KindUint:
		return element{Type: t, storage: storedUint8 + widthRank}
	case tensor.KindFloat:
		return element{Type: t, storage: storedMini8 + widthRank, mini: minifloatOf(t)}
	}
	return element{Type: t, storage: storedBool}
}

// bounds gives the exact range of an integer type.
func (e *element) bounds() (low int64, high uint64) {
	if e.Kind() == tensor.KindInt {
		return -1 << (e.Bits() - 1), 1<<(e.Bits()-1) - 1
	}
	return 0, 1<<e.Bits() - 1
}

// NewCast prepares a cast. It fails if an option does not apply to the target type.
func NewCast(from, to tensor.Type, o CastOptions) (*Cast, error) {
	if to == tensor.Bit {
		return nil, errors.New("cannot cast to bit; use quantize: bit, or cast to bool")
	}
	for _, t := range []tensor.Type{from, to} {
		if !t.IsNumeric() || t == tensor.Bit {
			return nil, fmt.Errorf("cannot cast %v to %v: %v is not a type of numbers", from, to, t)
		}
	}
	if err := o.check(from, to); err != nil {
		return nil, err
	}
	c := &Cast{from: elementOf(from), to: elementOf(to), options: o}
	c.route = c.planRoute()
	return c, nil
}

func (o CastOptions) check(from, to tensor.Type) error {
	switch {
	case o.Overflow != "" && !slices.Contains(o.Overflow.Choices(), string(o.Overflow)):
		return fmt.Errorf("unknown overflow %q; use error, saturate, wrap or inf", o.Overflow)
	case o.Rounding != "" && !slices.Contains(o.Rounding.Choices(), string(o.Rounding)):
		return fmt.Errorf("unknown rounding %q; use zero, even or away", o.Rounding)
	case o.Overflow == tensor.OverflowWrap && to.IsFloat():
		return fmt.Errorf("overflow: wrap is for integers, not %v; use saturate or inf", to)
	case o.Overflow == tensor.OverflowInf && !to.IsFloat():
		return fmt.Errorf("overflow: inf is for floats, not %v; use saturate or wrap", to)
	case o.Rounding != "" && o.Rounding != tensor.RoundEven && to.IsFloat():
		return fmt.Errorf("rounding: %s is for integers; a cast to %v always rounds to nearest even", o.Rounding, to)
	case o.Rounding != "" && from.IsFloat() && to == tensor.Bool:
		return fmt.Errorf("rounding: %s is for integers; a cast to bool makes every value but zero true", o.Rounding)
	}
	return nil
}

// Apply converts all of src into dst, and returns -1. If a value does not fit, it returns the index of the first such
// value, and dst is unspecified. NaN and infinity never fit an integer, even with OverflowWrap.
func (c *Cast) Apply(dst, src []byte) (bad int) {
	n := len(src) / c.from.Size()
	dst = dst[:n*c.to.Size()]
	if c.from.Type == c.to.Type {
		copy(dst, src)
		return -1
	}
	if c.to.Bits() == 4 && c.options.Overflow == tensor.OverflowWrap {
		defer wrapNibbles(dst, c.to.Kind() == tensor.KindInt)
	}
	done := 0
	if c.route.exists() {
		done = vectorPart(n, vectorStep)
	}
	if done > 0 {
		if bad := c.applyVector(dst, src, done); bad >= 0 {
			return bad
		}
	}
	if done == n {
		return -1
	}
	return c.applyPlain(dst, src, done, n)
}

// wrapNibbles wraps codes to 4 bits. The kernels themselves wrap only to 8.
func wrapNibbles(codes []byte, signed bool) {
	sign := nibbleSign(signed)
	for i, code := range codes {
		codes[i] = extendNibble(code, sign)
	}
}

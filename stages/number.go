package stages

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Number is a number as text, such as "-1.5", "255" or "inf", so that 64-bit integers stay exact.
// Empty means "not given".
type Number string

// float gives NaN for "nan".
func (n Number) float() (float64, error) {
	x, err := strconv.ParseFloat(string(n), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, n.notANumber()
	}
	return x, nil
}

func (n Number) notANumber() error { return fmt.Errorf("%q is not a number", n) }

func (n Number) check() (err error) {
	if n != "" {
		_, err = n.float()
	}
	return err
}

// convert gives n as an element of type t, which is nil if it does not fit. Errors call n by a name.
func (n Number) convert(t tensor.Type, name string, overflow tensor.Overflow) ([]byte, error) {
	x, err := n.float()
	if err != nil {
		return nil, err
	}
	from, number := tensor.Float64, tensor.AsBytes([]float64{x})
	signed, signedErr := strconv.ParseInt(string(n), 10, 64)
	unsigned, unsignedErr := strconv.ParseUint(string(n), 10, 64)
	switch {
	case t.IsFloat():
		if math.IsNaN(x) {
			number = tensor.AsBytes([]uint64{0x7ff8 << 48}) // NumPy's NaN; Go's has one more bit set
		}
	case signedErr == nil:
		from, number = tensor.Int64, tensor.AsBytes([]int64{signed})
	case unsignedErr == nil:
		from, number = tensor.Uint64, tensor.AsBytes([]uint64{unsigned})
	case x != math.Trunc(x):
		return nil, fmt.Errorf("%s %s is not a whole number, and the values are %v; cast to a float first", name, n, t)
	}
	cast, err := kernels.NewCast(from, t, kernels.CastOptions{Overflow: overflow})
	if err != nil {
		return nil, err
	}
	element := make([]byte, t.Size())
	if cast.Apply(element, number) >= 0 || t == tensor.Bool && x != 0 && x != 1 {
		return nil, nil
	}
	return element, nil
}

func (n Number) doesNotFit(t tensor.Type, name string) error {
	return fmt.Errorf("%s %s does not fit %v; cast to a wider type first", name, n, t)
}

// element gives n as an element of type t, rounded if that is a float. A number that is not given is zero in any type.
func (n Number) element(t tensor.Type, name string) ([]byte, error) {
	if n == "" || n == "0" {
		return make([]byte, t.Size()), nil
	}
	element, err := n.convert(t, name, tensor.OverflowError)
	if element == nil && err == nil {
		err = n.doesNotFit(t, name)
	}
	return element, err
}

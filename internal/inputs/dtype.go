package inputs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file applies the input's dtype, which says what the stored bytes mean.

// readsAs reports whether elements stored as one type may be read as another. These are the ways in which
// NumPy users keep the types that NumPy lacks. Any other pair could as well be meant as a cast.
func readsAs(stored, want tensor.Type) bool {
	switch stored {
	case tensor.Uint16:
		return want == tensor.BFloat16
	case tensor.Opaque("|V1", 1):
		return want == tensor.Float8E4M3 || want == tensor.Float8E5M2
	case tensor.Uint8:
		return want.Packable()
	}
	return false
}

// isStoredAs reports whether a type is that of a tensor, or of the bytes that hold its codes.
func isStoredAs(t *lazy.Tensor, want tensor.Type) bool {
	if t.Type() == want {
		return true
	}
	return t.Quant != nil && (t.Type().Container() == want || t.Quant.Packed && want == tensor.Uint8)
}

// reinterpret gives Input.Type to the tensors that may be read as it. If there are none, all must have it already.
func (o *Opener) reinterpret(d *Dataset, tensors []*lazy.Tensor) error {
	want := o.Input.Type
	if want.IsZero() {
		return nil
	}
	var changed, unfit *lazy.Tensor // the first of each kind
	for _, t := range tensors {
		if isStoredAs(t, want) || t.NamedOnly() {
			continue
		}
		if t.Quantized() || !readsAs(t.Type(), want) {
			unfit = cmp.Or(unfit, t)
			continue
		}
		if err := d.CheckChangeable(t); err != nil {
			return fmt.Errorf("column %q cannot be read as %v: %w", t.Name, want, err)
		}
		changed = cmp.Or(changed, t)
		switch {
		case !want.Packable():
			t.Data = engine.Retype(t.Data, want)
		case changed != t && len(changed.Shape()) != max(1, len(t.Shape())):
			return fmt.Errorf("%q and %q are both uint8 and differ in rank, so one may be labels; pick the packed %v codes with tensors",
				changed.Name, t.Name, want)
		default:
			t.Unpack(want, unpackedShape(t.Shape(), o.Input.Shape))
		}
	}
	switch {
	case changed != nil || unfit == nil:
		return nil
	case unfit.Quantized():
		return fmt.Errorf("dtype is %v, and the file says that it holds %v codes; leave dtype out", want, unfit.Type())
	}
	return fmt.Errorf("dtype says what the stored bytes mean, and %v cannot be read as %v; to convert the values, use the cast stage; "+
		"to keep the bytes, write them to a .bin file and read that with dtype", unfit.Type(), want)
}

// storedShape turns the shape that a user gave into the one that a reader expects.
// For a 4-bit type the user counts codes, and the reader counts bytes.
func storedShape(t tensor.Type, given tensor.Shape) tensor.Shape {
	last := len(given) - 1
	if last < 0 || !t.Packable() || given[last] <= 0 {
		return given
	}
	shape := given.Clone()
	shape[last] = (shape[last] + 1) / 2
	return shape
}

// unpackedShape undoes storedShape. Only a shape that the user gave can make the number of codes in a row odd.
func unpackedShape(packed, given tensor.Shape) tensor.Shape {
	shape := packed.Clone()
	if len(shape) == 0 {
		shape = tensor.Shape{1}
	}
	last := len(shape) - 1
	shape[last] *= 2
	if len(given) > last && given[last] > 0 {
		shape[last] = given[last]
	}
	return shape
}

// hasFreeExtent reports whether some extent is left to the file's size, which then cannot show that the type is wrong.
func hasFreeExtent(shape tensor.Shape) bool { return shape == nil || slices.Contains(shape, -1) }

// refuseOtherType refuses a headerless file that can be read as Input.OtherType as well as Input.Type.
func (o *Opener) refuseOtherType(ctx context.Context, f *format.Format, in store.Input, options format.ReadOptions) error {
	other := o.Input.OtherType
	if !f.Headerless || other.IsZero() || !hasFreeExtent(options.Shape) {
		return nil
	}
	options.Type = other
	if _, err := f.Read(ctx, in, options); err != nil {
		return nil
	}
	return errs.Invalidf("the dtype is ambiguous: NumPy counts bytes, and others bits, and the file fits both; write %v or %v", o.Input.Type, other)
}

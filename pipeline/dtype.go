package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/raw"
	"github.com/tproc/tproc/tensor"
)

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

// reinterpret applies Input.Type to the tensors that may be read as it. If there are none, all must have it already.
func (r *run) reinterpret(w *work, tensors []*lazy.Tensor) error {
	want := r.Input.Type
	if want.IsZero() {
		return nil
	}
	var other, first *lazy.Tensor // one that cannot be read as the type, and one that is
	for _, t := range tensors {
		if isStoredAs(t, want) || t.NamedOnly() {
			continue
		}
		if t.Quantized() || !readsAs(t.Type(), want) {
			other = cmp.Or(other, t)
			continue
		}
		if err := w.CheckChangeable(t); err != nil {
			return fmt.Errorf("column %q cannot be read as %v: %w", t.Name, want, err)
		}
		first = cmp.Or(first, t)
		switch {
		case !want.Packable():
			t.Data = engine.Retype(t.Data, want)
		case first != t && len(first.Shape()) != max(1, len(t.Shape())):
			return fmt.Errorf("%q and %q are both uint8 and differ in rank, so one may be labels; pick the packed %v codes with tensors", first.Name, t.Name, want)
		default:
			t.Unpack(want, r.unpackedShape(t.Shape()))
		}
	}
	switch {
	case first != nil || other == nil:
		return nil
	case other.Quantized():
		return fmt.Errorf("dtype is %v, and the file says that it holds %v codes; leave dtype out", want, other.Type())
	}
	return fmt.Errorf("dtype says what the stored bytes mean, and %v cannot be read as %v; to convert the values, use the cast stage; "+
		"to keep the bytes, write them to a .bin file and read that with dtype", other.Type(), want)
}

// unpackedShape counts the 4-bit codes in bytes of a shape. The shape of a raw file may give an odd count.
func (r *run) unpackedShape(packed tensor.Shape) tensor.Shape {
	shape := packed.Clone()
	if len(shape) == 0 {
		shape = tensor.Shape{1}
	}
	last := len(shape) - 1
	shape[last] *= 2
	if len(r.Input.Shape) > last && r.Input.Shape[last] > 0 {
		shape[last] = r.Input.Shape[last]
	}
	return shape
}

// hasFreeExtent reports that a raw file's size does not show whether its shape and type are right.
func hasFreeExtent(shape tensor.Shape) bool { return shape == nil || slices.Contains(shape, -1) }

// refuseOtherType refuses a raw file that can be read as Input.OtherType as well as Input.Type.
// A shape with no free extent fits only one of them.
func (r *run) refuseOtherType(ctx context.Context, in store.Input, options format.ReadOptions) error {
	other := r.Input.OtherType
	if other.IsZero() || !hasFreeExtent(options.Shape) {
		return nil
	}
	options.Type = other
	if _, err := raw.Format.Read(ctx, in, options); err != nil {
		return nil
	}
	return invalidf("the dtype is ambiguous: NumPy counts bytes, and others bits, and the file fits both; write %v or %v", r.Input.Type, other)
}

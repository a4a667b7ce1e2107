package engine

import (
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Kernel fills dst from as many elements of src, which is read-only. It returns the position of an element that it
// refuses, or -1.
type Kernel func(dst, src []byte) (bad int)

type elementwise struct {
	described
	input  Array
	kernel Kernel
	fault  Fault
}

// Map applies a kernel to every element, in no set order. Fault may be nil if the kernel refuses nothing.
func Map(a Array, to tensor.Type, kernel Kernel, fault Fault) Array {
	return &elementwise{described: described{typ: to, shape: a.Shape()}, input: a, kernel: kernel, fault: fault}
}

// Retype reinterprets the bytes as another type of the same size, as ndarray.view does.
func Retype(a Array, to tensor.Type) Array {
	if a.Type() == to {
		return a
	}
	if s, ok := a.(*stored); ok {
		retyped := *s
		retyped.typ = to
		return &retyped
	}
	return Map(a, to, nil, nil)
}

// Convert casts a numeric array. A value that the type cannot hold becomes the nearest value that it can.
// A float too large for a float type becomes infinity.
func Convert(a Array, to tensor.Type) Array {
	if a.Type() == to {
		return a
	}
	return Map(a, to, converter(a.Type(), to).Apply, nil)
}

func converter(from, to tensor.Type) *kernels.Cast {
	options := kernels.CastOptions{Overflow: tensor.OverflowSaturate}
	if to.IsFloat() {
		options.Overflow = tensor.OverflowInf
	}
	cast, err := kernels.NewCast(from, to, options)
	if err != nil {
		panic("engine: " + err.Error()) // stages check that their input is numeric
	}
	return cast
}

func (e *elementwise) read(w *worker, box Box) (tensor.View, error) {
	input, err := e.input.read(w, box)
	if err != nil || e.kernel == nil {
		return input, err
	}
	// The dense view may have its axes permuted or reversed. order maps positions and the result back to the box's axes.
	input, order := w.flatten(input, e.typ.Size())
	result := w.newView(input.Shape, e.typ.Size())
	if !w.isDry() {
		if bad := e.kernel(result.Data, input.Bytes()); bad >= 0 {
			return result, e.fault(order.index(box, int64(bad)), valueAt(e.input.Type(), input, bad))
		}
	}
	return order.restore(w, result), nil
}

func valueAt(t tensor.Type, dense tensor.View, position int) string {
	return kernels.FormatValue(t, dense.Bytes()[position*dense.Size:][:dense.Size])
}

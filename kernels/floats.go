package kernels

import (
	"unsafe"

	"github.com/tproc/tproc/tensor"
)

// FloatFormat is a float type that the range and quantize kernels read as it is stored. That saves a pass that would
// widen the values to float32.
type FloatFormat uint8

const (
	formatFloat32 FloatFormat = iota
	formatFloat16
	formatBFloat16
	formatCount
)

// FloatFormatOf gives the format of a type, if it has one.
func FloatFormatOf(t tensor.Type) (f FloatFormat, ok bool) {
	switch t {
	case tensor.Float16:
		return formatFloat16, true
	case tensor.BFloat16:
		return formatBFloat16, true
	}
	return formatFloat32, t == tensor.Float32
}

// shift is the left shift that turns a count of values into bytes.
func (f FloatFormat) shift() uint {
	if f == formatFloat32 {
		return 2
	}
	return 1
}

// Floats is a slice of values in some FloatFormat.
type Floats struct {
	data   []byte
	format FloatFormat
}

// Floats reads data as values of the format.
func (f FloatFormat) Floats(data []byte) Floats { return Floats{data, f} }

// Float32s gives x as Floats.
func Float32s(x []float32) Floats { return formatFloat32.Floats(view[byte](x)) }

// Len is the number of values.
func (x Floats) Len() int { return len(x.data) >> x.format.shift() }

// Slice gives the values [from, to).
func (x Floats) Slice(from, to int) Floats {
	shift := x.format.shift()
	return Floats{x.data[from<<shift : to<<shift], x.format}
}

func (x Floats) from(start int) Floats { return x.Slice(start, x.Len()) }

func (x Floats) address() unsafe.Pointer { return address(x.data) }

// plainStrip is room for the values that a plain Go kernel widens at a time.
type plainStrip [256]float32

// widened gives the first values of x as float32s: all of them if they are float32s already, and otherwise as many as
// fit in strip.
func (x Floats) widened(strip *plainStrip) []float32 {
	if x.format == formatFloat32 {
		return view[float32](x.data)
	}
	mini := minifloatOf(tensor.Float16)
	if x.format == formatBFloat16 {
		mini = minifloatOf(tensor.BFloat16)
	}
	n := min(x.Len(), len(strip))
	decodeMinifloats(strip[:], view[uint16](x.data)[:n], &mini)
	return strip[:n]
}

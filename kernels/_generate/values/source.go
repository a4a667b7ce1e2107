package main

// source is a float type that the range and quantize kernels read as it is stored, and widen to float32 in registers.
type source struct {
	suffix string // of the kernels' names
	stored memoryType
}

var (
	fromFloat32  = source{"", words}
	fromFloat16  = source{"FromFloat16", halves}
	fromBFloat16 = source{"FromBFloat16", uint16s}
	sources      = []source{fromFloat32, fromFloat16, fromBFloat16}
)

// shift is the left shift that turns a count of values into bytes.
func (s source) shift() int { return s.stored.size / 2 }

// widen turns a vector that was loaded as s.stored into float32s. A signalling NaN may stay one.
func (s source) widen(m machine, x vector) vector {
	if s == fromBFloat16 {
		return m.Shift(shiftLeft, x, 16)
	}
	return x
}

// load loads the index-th vector of the values at p, as float32s.
func (s source) load(m machine, p scalar, index int) vector {
	return s.widen(m, m.LoadAs(p, index*m.Lanes()*s.stored.size, s.stored))
}

package tensor

import "unsafe"

// View is a strided tensor in memory. Element i starts at Data[Offset + Σ i[a]*Strides[a]].
// Strides are in bytes, and may be negative or zero.
type View struct {
	Data    []byte
	Offset  int64
	Shape   Shape
	Strides []int64
	Size    int // of one element, in bytes
}

// IsDense reports whether the elements lie in C order without gaps.
func (v View) IsDense() bool {
	step := int64(v.Size)
	for axis := len(v.Shape) - 1; axis >= 0; axis-- {
		if v.Shape[axis] != 1 && v.Strides[axis] != step {
			return false
		}
		step *= v.Shape[axis]
	}
	return true
}

// Bytes gives the elements of a dense view.
func (v View) Bytes() []byte {
	return v.Data[v.Offset : v.Offset+v.Shape.Count()*int64(v.Size)]
}

// Number is a Go type that holds tensor elements.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// As views bytes as elements, without copying. tproc runs only on little-endian CPUs.
func As[T Number](data []byte) []T {
	var element T
	count := len(data) / int(unsafe.Sizeof(element))
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), count)
}

// AsBytes views elements as bytes, without copying.
func AsBytes[T Number](elements []T) []byte {
	if len(elements) == 0 {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(&elements[0])), len(elements)*int(unsafe.Sizeof(elements[0])))
}

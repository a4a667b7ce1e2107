package stages_test

import (
	"math"

	"github.com/x448/float16"

	"github.com/tproc/tproc/tensor"
)

// naive is the oracle of the random tests: a tensor in which every element carries its own parameters.
type naive struct {
	typ       tensor.Type
	shape     tensor.Shape
	cells     []cell
	quantized bool
}

type cell struct{ value, scale, zero float64 }

func position(shape, index tensor.Shape) (at int64) {
	for axis, i := range index {
		at = at*shape[axis] + i
	}
	return at
}

// gather makes a tensor of a shape whose element at each index is the one that from names.
func (n naive) gather(shape tensor.Shape, from func(index tensor.Shape) tensor.Shape) naive {
	result := naive{n.typ, shape, make([]cell, shape.Count()), n.quantized}
	for i := range result.cells {
		result.cells[i] = n.cells[position(n.shape, from(shape.Unravel(int64(i))))]
	}
	return result
}

func (n naive) values() naive {
	if !n.quantized {
		return n
	}
	return n.each(tensor.Float32, func(i int, code float64) float64 {
		return float64(float32(code-n.cells[i].zero) * float32(n.cells[i].scale))
	})
}

func (n naive) each(to tensor.Type, f func(i int, x float64) float64) naive {
	result := naive{typ: to, shape: n.shape, cells: make([]cell, len(n.cells))}
	for i, c := range n.cells {
		result.cells[i].value = f(i, c.value)
	}
	return result
}

// saturate is a cast that clamps. Its float16 goes through float32, so it is not for float64 input.
func saturate(to tensor.Type, x float64) float64 {
	low, high := to.Range()
	x = min(max(x, low), high)
	switch to {
	case tensor.Float64:
		return x
	case tensor.Float32:
		return float64(float32(x))
	case tensor.Float16:
		return float64(float16.Fromfloat32(float32(x)).Float32())
	}
	return float64(int64(x))
}

func blockOf(shape, block tensor.Shape, i int) int64 {
	index := shape.Unravel(int64(i))
	for axis := range index {
		index[axis] /= block[axis]
	}
	return position(shape.Grid(block), index)
}

func (n naive) quantize(to tensor.Type, block tensor.Shape) naive {
	blocks := n.shape.Grid(block).Count()
	low, high := make([]float32, blocks), make([]float32, blocks)
	for i, c := range n.cells {
		b := blockOf(n.shape, block, i)
		low[b], high[b] = min(low[b], float32(c.value)), max(high[b], float32(c.value))
	}
	least, most := to.Range()
	result := naive{to, n.shape, make([]cell, len(n.cells)), true}
	for i, c := range n.cells {
		b := blockOf(n.shape, block, i)
		scale, zero := max(high[b], -low[b])/float32(most), 0.0
		if least == 0 {
			scale = (high[b] - low[b]) / float32(most)
		}
		if scale == 0 {
			scale = 1
		}
		if least == 0 {
			zero = min(math.RoundToEven(float64(0-low[b]/scale)), most)
		}
		code := math.RoundToEven(float64(float32(c.value)/scale)) + zero
		result.cells[i] = cell{float64(int64(min(max(code, least), most))), float64(scale), zero}
	}
	return result
}

func encode(t tensor.Type, values []float64) (data []byte) {
	for _, x := range values {
		switch t.Container() {
		case tensor.Uint8, tensor.Int8:
			data = append(data, byte(int64(x)))
		case tensor.Int16:
			data = append(data, tensor.AsBytes([]int16{int16(x)})...)
		case tensor.Float16:
			data = append(data, tensor.AsBytes([]uint16{float16.Fromfloat32(float32(x)).Bits()})...)
		case tensor.Float32:
			data = append(data, tensor.AsBytes([]float32{float32(x)})...)
		default:
			data = append(data, tensor.AsBytes([]float64{x})...)
		}
	}
	return data
}

func (n naive) bytes() []byte {
	values := make([]float64, len(n.cells))
	for i, c := range n.cells {
		values[i] = c.value
	}
	return encode(n.typ, values)
}

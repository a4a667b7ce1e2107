package formattest

import (
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Quantized gives a file with codes of each kind: "packed" (uint4 with zero points, an odd row and a short
// edge block), "fp8" (without zero points), "scalar" (int8 of rank 0), and one "plain" tensor.
func Quantized() (*format.File, Filler) {
	data := Filler{}
	add := func(name string, t tensor.Type, shape tensor.Shape, content []byte) *format.Tensor {
		made := &format.Tensor{Name: name, Type: t, Shape: shape}
		data[made] = content
		return made
	}
	scales := func(shape tensor.Shape, values ...float32) *format.Tensor {
		return add("", tensor.Float32, shape, tensor.AsBytes(values))
	}
	packed := add("packed", tensor.Uint8, tensor.Shape{2, 2}, []byte{0x21, 0x03, 0x54, 0x06})
	packed.Quant = &format.Quant{
		Code: tensor.Uint4, Packed: true, Shape: tensor.Shape{2, 3}, Block: tensor.Shape{1, 2},
		Scale: scales(tensor.Shape{2, 2}, 0.5, 1, 2, 4), ZeroPoint: add("", tensor.Uint8, tensor.Shape{2, 2}, []byte{8, 7, 6, 5}),
	}
	fp8 := add("fp8", tensor.Float8E5M2, tensor.Shape{3}, []byte{0x3c, 0x40, 0xc2})
	fp8.Quant = &format.Quant{Code: tensor.Float8E5M2, Shape: fp8.Shape, Block: fp8.Shape, Scale: scales(tensor.Shape{1}, 0.25)}
	scalar := add("scalar", tensor.Int8, nil, []byte{0x7f})
	scalar.Quant = &format.Quant{Code: tensor.Int8, Scale: scales(nil, 3)}
	plain := add("plain", tensor.BFloat16, tensor.Shape{1}, []byte{0x80, 0x3f})
	return &format.File{Tensors: []*format.Tensor{packed, fp8, scalar, plain}}, data
}

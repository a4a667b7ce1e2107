package stages

import (
	"crypto/subtle"
	"math"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// MXFP4 is the layout of gpt-oss: codes that are 4-bit floats, and scales that are powers of two.
const MXFP4 Scheme = "mxfp4"

// Checkpoint says how a runtime's layout stores a quantized tensor. Set Made or Read.
type Checkpoint struct {
	// Codes is the data that it holds for: a stage that moves the codes takes them out of the layout.
	Codes engine.Array
	Made  *Compression  // the scheme that a stage applied
	Read  func() []Part // the tensors that a file had

	precision tensor.Type
}

// Part is one of the tensors that a layout stores for a quantized one, whose name the suffix follows.
type Part struct {
	Suffix string
	Data   engine.Array
}

// Checkpoint is nil unless t is in a runtime's layout.
func (t *Tensor) Checkpoint() *Checkpoint {
	if t.Quant == nil || t.Quant.Checkpoint == nil || t.Quant.Checkpoint.Codes != t.Data {
		return nil
	}
	return t.Quant.Checkpoint
}

// Parts gives the tensors that a runtime's layout stores for t, its codes first, or nil if it is in none.
func (t *Tensor) Parts() []Part {
	c := t.Checkpoint()
	switch {
	case c == nil:
		return nil
	case c.Made == nil:
		return c.Read()
	}
	scale := Part{"_scale", engine.Convert(t.Quant.Scale, c.precision)}
	if !c.Made.Packed {
		return []Part{{"", t.Data}, scale}
	}
	shape := engine.FromBytes(tensor.Int64, tensor.Shape{2}, tensor.AsBytes([]int64(t.Shape())))
	return []Part{{"_packed", packWords(t.Data)}, scale, {"_shape", shape}}
}

// Packed words hold codes in offset binary, which differs from two's complement in each code's top bit.
const nibbleSigns = 0x88

var byteSigns = sync.OnceValue(func() []byte { return slices.Repeat([]byte{0x80}, 4096) })

func flipSigns(dst, src []byte) {
	for signs, done := byteSigns(), 0; done < len(src); {
		done += subtle.XORBytes(dst[done:], src[done:], signs)
	}
}

// packWords fills int32 words with int4 or int8 codes, from the low bits. Rows end in zero bits.
func packWords(codes engine.Array) engine.Array {
	each := 32 / codes.Type().Bits()
	pack := flipSigns
	if each == 8 {
		pack = func(dst, src []byte) { kernels.PackNibbles(dst, src, len(src), nibbleSigns) }
	}
	return engine.Regroup(codes, engine.Regrouping{
		In: int64(each), Out: 1, To: tensor.Int32, Length: tensor.CeilDiv(lastExtent(codes.Shape()), int64(each)),
		Kernel: func(dst, src []byte, row, words int) int {
			if row == words*each {
				pack(dst, src)
				return -1
			}
			clear(dst)
			for i := range len(src) / row {
				pack(dst[i*words*4:], src[i*row:][:row])
			}
			return -1
		},
	})
}

// UnpackWords gives the int4 or int8 codes in int32 words, of which a row holds length.
func UnpackWords(words engine.Array, code tensor.Type, length int64) engine.Array {
	each := 32 / code.Bits()
	unpack := flipSigns
	if each == 8 {
		unpack = func(dst, src []byte) { kernels.UnpackNibbles(dst, src, len(dst), true, nibbleSigns) }
	}
	return engine.Regroup(words, engine.Regrouping{
		In: 1, Out: int64(each), To: code, Length: length,
		Kernel: func(dst, src []byte, words, row int) int {
			if row == words*each {
				unpack(dst, src)
				return -1
			}
			for i := range len(dst) / row {
				unpack(dst[i*row:][:row], src[i*words*4:][:(row*code.Bits()+7)/8])
			}
			return -1
		},
	})
}

// PowersOfTwo gives the scales that the biased exponents of MXFP4 stand for.
func PowersOfTwo(exponents engine.Array) engine.Array {
	return engine.Map(exponents, tensor.Float32, func(dst, src []byte) int {
		scales := tensor.As[float32](dst)
		for i, exponent := range src {
			switch exponent {
			case 0:
				scales[i] = 0x1p-127
			case 255:
				scales[i] = float32(math.NaN())
			default:
				scales[i] = math.Float32frombits(uint32(exponent) << 23)
			}
		}
		return -1
	}, nil)
}

// numbers gives what the codes of t are before their scales apply.
func (t *Tensor) numbers() engine.Array {
	if t.Quant.Scheme != MXFP4 {
		return t.Data
	}
	table := [16]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6}
	for i, x := range table[:8] {
		table[8+i] = -x
	}
	return engine.Map(t.Data, tensor.Float32, func(dst, src []byte) int {
		kernels.Lookup(tensor.As[float32](dst), src, &table)
		return -1
	}, nil)
}

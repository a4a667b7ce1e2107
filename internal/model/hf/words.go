package hf

import (
	"crypto/subtle"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Packed words hold each code as an unsigned offset from the least value. That differs from two's complement
// only in the code's top bit, which these masks flip.
const nibbleSigns = 0x88

var byteSigns = sync.OnceValue(func() []byte { return slices.Repeat([]byte{0x80}, 4096) })

func flipSigns(dst, src []byte) {
	for signs, done := byteSigns(), 0; done < len(src); {
		done += subtle.XORBytes(dst[done:], src[done:], signs)
	}
}

// packWords packs int4 or int8 codes into int32 words, low bits first. Each row is padded with zero bits.
func packWords(codes engine.Array) engine.Array {
	perWord := 32 / codes.Type().Bits()
	pack := flipSigns
	if perWord == 8 {
		pack = func(dst, src []byte) { kernels.PackNibbles(dst, src, len(src), nibbleSigns) }
	}
	return engine.Regroup(codes, engine.Regrouping{
		In: int64(perWord), Out: 1, To: tensor.Int32, Length: tensor.CeilDiv(codes.Shape().Last(), int64(perWord)),
		Kernel: func(dst, src []byte, row, words int) int {
			if row == words*perWord {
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

// unpackWords is the inverse of packWords, for rows of length codes.
func unpackWords(words engine.Array, code tensor.Type, length int64) engine.Array {
	perWord := 32 / code.Bits()
	unpack := flipSigns
	if perWord == 8 {
		unpack = func(dst, src []byte) { kernels.UnpackNibbles(dst, src, len(dst), true, nibbleSigns) }
	}
	return engine.Regroup(words, engine.Regrouping{
		In: 1, Out: int64(perWord), To: code, Length: length,
		Kernel: func(dst, src []byte, words, row int) int {
			if row == words*perWord {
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

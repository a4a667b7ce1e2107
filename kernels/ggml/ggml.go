// Package ggml encodes and decodes the quantized block types of GGUF files. It gives the same bits as llama.cpp on x86-64.
//
// A block holds 32 or 256 values as small integer codes, with float16 scales. A block of 256 is divided into sub-blocks,
// whose scales are quantized in turn. The block stores one float16, which is called d here as in llama.cpp, and each
// sub-block stores a small integer multiplier. The sub-block's scale is d*multiplier.
//
// The plain Go functions define the results. Each product in them is wrapped in float32(), which keeps the compiler from
// fusing it with a sum.
package ggml

import (
	"math"
	"sync"

	"github.com/tproc/tproc/kernels/tier"
	"github.com/tproc/tproc/tensor"
)

// The block types that have a codec.
var (
	Q40 = tensor.Blocks("q4_0", 32, 18)
	Q41 = tensor.Blocks("q4_1", 32, 20)
	Q50 = tensor.Blocks("q5_0", 32, 22)
	Q51 = tensor.Blocks("q5_1", 32, 24)
	Q80 = tensor.Blocks("q8_0", 32, 34)
	Q2K = tensor.Blocks("q2_k", 256, 84)
	Q3K = tensor.Blocks("q3_k", 256, 110)
	Q4K = tensor.Blocks("q4_k", 256, 144)
	Q5K = tensor.Blocks("q5_k", 256, 176)
	Q6K = tensor.Blocks("q6_k", 256, 210)
)

func blockTypes() []tensor.Type {
	return []tensor.Type{Q40, Q41, Q50, Q51, Q80, Q2K, Q3K, Q4K, Q5K, Q6K}
}

// Codec converts between float32 values and the blocks of one type. The values must fill whole
// blocks, and the bytes, which need no alignment, must hold at least as many.
// Its functions allocate nothing and may run on many goroutines.
type Codec struct {
	Type tensor.Type
	// Encode returns -1 on success. If the type cannot hold some block, it returns the index in x of that block's first
	// NaN or infinity, or else of its largest value. Encode is nil for types that can only be read.
	Encode func(dst []byte, x []float32) (bad int)
	Decode func(dst []float32, src []byte)
}

// Lookup finds the codec of a block type.
func Lookup(t tensor.Type) (Codec, bool) {
	codec, ok := activeCodecs()[t]
	return codec, ok
}

var activeCodecs = sync.OnceValue(func() map[tensor.Type]Codec { return codecs(tier.Active()) })

func codecs(level tier.Tier) map[tensor.Type]Codec {
	byType := map[tensor.Type]Codec{}
	for _, t := range blockTypes() {
		byType[t] = plainCodec(t)
	}
	for _, set := range kernelSets(level) {
		for t, k := range set {
			byType[t] = k.withFallback(byType[t])
		}
	}
	return byType
}

// blockCodec works on one block. Its encode reports whether the block's scales fit float16.
type blockCodec struct {
	encode func(block []byte, x []float32) bool
	decode func(x []float32, block []byte)
}

func plainCodec(t tensor.Type) Codec {
	perBlock := map[tensor.Type]blockCodec{
		Q40: {encodeQ40, decodeQ40},
		Q41: {nil, decodeQ41},
		Q50: {encodeQ50, decodeQ50},
		Q51: {encodeQ51, decodeQ51},
		Q80: {encodeQ80, decodeQ80},
		Q2K: {nil, decodeQ2K},
		Q3K: {nil, decodeQ3K},
		Q4K: {encodeQ4K, decodeQ4K},
		Q5K: {encodeQ5K, decodeQ5K},
		Q6K: {encodeQ6K, decodeQ6K},
	}[t]
	values := t.BlockValues()
	size := t.Size()
	codec := Codec{Type: t, Decode: func(dst []float32, src []byte) {
		for i := range len(dst) / values {
			perBlock.decode(dst[i*values:][:values], src[i*size:][:size])
		}
	}}
	if perBlock.encode != nil {
		codec.Encode = func(dst []byte, x []float32) int {
			for i := range len(x) / values {
				block := x[i*values:][:values]
				if !belowMagnitudeLimit(block) || !perBlock.encode(dst[i*size:][:size], block) {
					return i*values + culprit(block)
				}
			}
			return -1
		}
	}
	return codec
}

// magnitudeLimit is larger than any value that a block can represent. Values from this magnitude up are refused before
// encoding. They would overflow the search for scales, and that would silently turn the block into zeros.
const magnitudeLimit = 1 << 30

func belowMagnitudeLimit(x []float32) bool {
	var largest uint32
	for _, v := range x {
		largest = max(largest, math.Float32bits(abs(v)))
	}
	return largest < math.Float32bits(magnitudeLimit)
}

// culprit picks the value to blame for a refused block.
func culprit(x []float32) int {
	worst := 0
	for i, v := range x {
		if !(abs(v) <= math.MaxFloat32) {
			return i
		}
		if abs(v) > abs(x[worst]) {
			worst = i
		}
	}
	return worst
}

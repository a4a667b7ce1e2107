package ggml

import "github.com/tproc/tproc/tensor"

//go:generate go run -C ../_generate ./ggml -folder ../ggml

// kernel works on one or more batches. A batch has a block for each lane.
type kernel struct {
	lanes  int
	encode func(blocks *byte, values *float32, batches int) (refused bool)
	decode func(blocks *byte, values *float32, batches int)
}

type kernelSet map[tensor.Type]kernel

// over gives a codec that leaves to a narrower one only runs shorter than a batch, and the search for a bad value.
func (k kernel) over(narrower Codec) Codec {
	codec := narrower
	batch := k.lanes * codec.Type.BlockValues()
	codec.Decode = func(dst []float32, src []byte) {
		if len(dst) < batch {
			narrower.Decode(dst, src)
			return
		}
		k.cover(codec.Type, src, dst, k.decode)
	}
	if k.encode != nil {
		codec.Encode = func(dst []byte, x []float32) int {
			refused := false
			if len(x) >= batch {
				k.cover(codec.Type, dst, x, func(blocks *byte, values *float32, batches int) {
					refused = refused || k.encode(blocks, values, batches)
				})
				if !refused {
					return -1
				}
			}
			return narrower.Encode(dst, x)
		}
	}
	return codec
}

// cover runs all whole batches, then one more that ends with the last block and so repeats some.
func (k kernel) cover(t tensor.Type, blocks []byte, values []float32, run func(*byte, *float32, int)) {
	count := len(values) / t.BlockValues()
	_ = blocks[count*t.Size()-1]
	run(&blocks[0], &values[0], count/k.lanes)
	if count%k.lanes != 0 {
		last := count - k.lanes
		run(&blocks[last*t.Size()], &values[last*t.BlockValues()], 1)
	}
}

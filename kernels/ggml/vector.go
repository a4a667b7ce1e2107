package ggml

import "github.com/tproc/tproc/tensor"

//go:generate go run -C ../_generate ./ggml -folder ../ggml

// kernel is the assembly for one block type. It works on whole batches. A batch is one block for each vector lane.
type kernel struct {
	lanes  int
	encode func(blocks *byte, values *float32, batches int) (refused bool)
	decode func(blocks *byte, values *float32, batches int)
}

type kernelSet map[tensor.Type]kernel

// withFallback returns a codec that uses k. It uses fallback, a codec with fewer lanes or in plain Go, for inputs shorter
// than a batch, and to find the bad value after k has refused a block.
func (k kernel) withFallback(fallback Codec) Codec {
	codec := fallback
	batch := k.lanes * codec.Type.BlockValues()
	codec.Decode = func(dst []float32, src []byte) {
		if len(dst) < batch {
			fallback.Decode(dst, src)
			return
		}
		k.runBatches(codec.Type, src, dst, k.decode)
	}
	if k.encode != nil {
		codec.Encode = func(dst []byte, x []float32) int {
			refused := false
			if len(x) >= batch {
				k.runBatches(codec.Type, dst, x, func(blocks *byte, values *float32, batches int) {
					refused = refused || k.encode(blocks, values, batches)
				})
				if !refused {
					return -1
				}
			}
			return fallback.Encode(dst, x)
		}
	}
	return codec
}

// runBatches calls run on all the whole batches. If blocks are left over, it runs one more batch that ends at the last
// block, and so overlaps the one before.
func (k kernel) runBatches(t tensor.Type, blocks []byte, values []float32, run func(*byte, *float32, int)) {
	count := len(values) / t.BlockValues()
	_ = blocks[count*t.Size()-1]
	run(&blocks[0], &values[0], count/k.lanes)
	if count%k.lanes != 0 {
		last := count - k.lanes
		run(&blocks[last*t.Size()], &values[last*t.BlockValues()], 1)
	}
}

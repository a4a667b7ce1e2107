// Package lz4 compresses byte planes of numeric data into LZ4 blocks.
//
// Most of an LZ4 compressor's time goes into short matches that save little. This one samples its input first, and
// then looks only for matches as long as the input is likely to have.
package lz4

import "github.com/tproc/tproc/kernels/tier"

//go:generate go run -C ../_generate ./lz4 -out ../lz4/kernels_amd64.s -stubs ../lz4/kernels_amd64.go -pkg lz4

const (
	// MaxInput is the length of the longest input that Compress takes.
	MaxInput = 1 << 30
	// ShortInput is the length below which the reference compressor is about as fast, and often gives shorter blocks.
	ShortInput = 4 * trialBytes
)

// Compressor compresses blocks, for one goroutine at a time. The zero value is ready to use.
type Compressor struct {
	// AllowRuns lets an input that is nearly all runs of one byte be written as those runs alone. That is faster, but may
	// cost a few percent of the input's length. It suits the high bytes of numbers, whose low bytes take most of the room.
	AllowRuns bool

	table table
	edges edgeList
	trial [trialBytes + trialBytes/32]byte // has room for any block of a trial
}

// Compress writes src to dst as one block and gives the block's length. It gives 0 if the block does not fit, or if src
// is longer than MaxInput. It may change the rest of dst. The block depends on src alone, and nothing is allocated.
func (c *Compressor) Compress(dst, src []byte) int {
	return c.compress(tier.Active(), dst, src)
}

func (c *Compressor) compress(t tier.Tier, dst, src []byte) int {
	if len(src) > MaxInput {
		return 0
	}
	return c.writeBlock(t, dst, src, c.chooseStrategy(t, src))
}

func (c *Compressor) writeBlock(t tier.Tier, dst, src []byte, how strategy) int {
	clear(c.table[:])
	s := newSearch(&c.table, how)
	w := blockWriter{dst: dst, src: src}
	if how.onlyRuns {
		if !writeRuns(t, &w, &c.edges) {
			return 0
		}
		s.position = max(w.read, len(src)-runMargin-windowBytes, 1)
	} else {
		writeMatchVectors(t, &w, &s)
	}
	if !writeMatches(&w, &s) || !w.writeLastLiterals() {
		return 0
	}
	return w.written
}

package lz4

import (
	"bytes"
	"math/bits"

	"github.com/tproc/tproc/kernels/tier"
)

// A run is a stretch of at least minRun bytes that each equal the byte before them, so it is a match at offset 1.
// It has two edges: the position of its eighth byte, where it is first known to be a run, and its end.
const (
	minRun = 8
	// windowBytes is how many positions a mask of 64 bits covers, since each depends on the minRun before it.
	windowBytes = 64 - minRun
	batchBytes  = 128 * windowBytes
	// runMargin keeps the format's rules for the end of a block, and lets the assembly read whole vectors of literals.
	runMargin = 32
)

// edgeList holds the edges of a batch, with room for one from the batch before and for those that the assembly spoils.
type edgeList [2*batchBytes/(minRun+1) + 8]uint32

// writeRuns starts a block with its runs, and reports whether they fit. It needs at least runMargin bytes, and leaves
// out the last few. No run waits for the one before it, so this is much faster than a search.
func writeRuns(t tier.Tier, w *blockWriter, edges *edgeList) bool {
	src := w.src
	// The first window comes too late to see a run start at position 1.
	edges[0] = minRun
	count := oneIf(load64(src, 0) == load64(src, 1))
	from := minRun + 1
	for from+windowBytes+runMargin <= len(src) {
		to := from + min(batchBytes, (len(src)-runMargin-from)/windowBytes*windowBytes)
		count += findEdges(t, edges[count:], src, from, to)
		if !writeEdges(t, w, edges[:count&^1]) {
			return false
		}
		// A run may go on into the next batch.
		edges[0] = edges[count&^1]
		count &= 1
		from = to
	}
	if count == 0 {
		return true
	}
	end := matchEnd(src[:len(src)-lastLiterals], from, 1)
	return w.writeSequence(runStart(edges[0]), end, 1)
}

func runStart(edge uint32) int { return int(edge) - (minRun - 1) }

// writeEdges writes a run for each pair of edges, and reports whether they fit.
func writeEdges(t tier.Tier, w *blockWriter, edges []uint32) bool {
	if writeRunVectors(t, w, edges) {
		return true
	}
	for ; len(edges) >= 2; edges = edges[2:] {
		if !w.writeSequence(runStart(edges[0]), int(edges[1]), 1) {
			return false
		}
	}
	return true
}

// findEdges lists the edges in the whole windows between two positions, and gives their count.
func findEdges(t tier.Tier, edges []uint32, src []byte, from, to int) int {
	count, done := findEdgeVectors(t, edges, src, from, to)
	if done {
		return count
	}
	for at := from; at < to; at += windowBytes {
		for mask := edgeMask(src, at); mask != 0; mask &= mask - 1 {
			edges[count] = uint32(at + bits.TrailingZeros64(mask))
			count++
		}
	}
	return count
}

// edgeMask gives a bit for each position of a window, which is set at an edge.
func edgeMask(src []byte, at int) uint64 {
	window := src[at-minRun-1:][:65]
	if bytes.Equal(window[:64], window[1:]) {
		return 0
	}
	var mask uint64
	for i := 0; i < 64; i += 8 {
		mask |= zeroBytes(load64(window, i)^load64(window, i+1)) << i
	}
	// Keep the bits that end minRun set bits in a row.
	mask &= mask << 1
	mask &= mask << 2
	mask &= mask << 4
	return (mask ^ mask<<1) >> minRun
}

// zeroBytes gives a bit for each byte of a word, which is set if the byte is 0.
func zeroBytes(word uint64) uint64 {
	const low = 0x7f7f7f7f7f7f7f7f
	tops := ^((word&low + low) | word | low)
	return tops * 0x0002040810204081 >> 56
}

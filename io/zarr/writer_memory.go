package zarr

import (
	"fmt"

	"github.com/tproc/tproc/io/format"
)

// This file fits the writers of an array into the budget.

// leastInterleaved is the size from which chunks are worth writing side by side, a part of each at a time.
const leastInterleaved = 2 * pendingBytes

// streams reports whether the array's chunks are always encoded as streams. That can give other bytes than encoding them whole.
func (a *array) streams() bool { return a.chunkBytes() > format.MaxWholeChunk }

// writerBytes is the memory of one writer, with one open file.
func (a *array) writerBytes() int64 {
	bytes := a.encoderKind().memory() + pendingBytes + paddingBytes
	if a.index != nil {
		bytes += a.indexBytes()
	}
	if a.streams() {
		return bytes
	}
	if a.compressor != noCompressor {
		bytes += a.chunkBytes()
	}
	for axis, extent := range a.shape {
		if extent%a.chunk[axis] != 0 {
			return bytes + a.chunkBytes() // to pad those at the edge
		}
	}
	return bytes
}

// interleavedBytes is the memory of each further open chunk, or 0 if a writer can have only one. It can have more
// if they share its compressor, and get the bytes that they would have got whole.
func (a *array) interleavedBytes() int64 {
	switch {
	case a.index != nil || a.chunkBytes() < leastInterleaved:
		return 0
	case a.compressor == noCompressor:
		return pendingBytes
	case a.compressor == bloscCompressor && !a.checksum:
		return a.bloscOptions(a.typ).WriterMemory(a.chunkBytes())
	}
	return 0
}

// fitWriters decides how many writers and open chunks an output may have, and gives their memory.
// They may take twice the writer's share, since the readers' pool lends no buffers to such a pass, and one alone a little more.
func (o *output) fitWriters(options format.WriteOptions) (grid format.TensorGrid, memory int64, err error) {
	each := o.writerBytes()
	if most := 3 * options.Memory; each > most && most > 0 {
		return grid, 0, fmt.Errorf("writing chunks of %v needs %d MiB and the budget leaves it %d MiB; "+
			"raise memory, or give smaller chunks or a lighter compression", o.chunk, each>>20+1, most>>20)
	}
	room := 2 * options.Memory
	writers := max(1, min(room/each, int64(options.Threads), o.fileCount()))
	grid = format.TensorGrid{Tensor: o.tensor, File: o.file, Chunk: o.chunk, Writers: int(writers)}
	memory = writers * each
	if bytes := o.interleavedBytes(); bytes > 0 && memory < room {
		grid.Interleaved = min((room-memory)/bytes, o.fileCount())
		memory += grid.Interleaved * bytes
	}
	return grid, memory, nil
}

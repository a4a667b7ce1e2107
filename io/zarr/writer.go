package zarr

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// paddingBytes is how much of a large chunk's padding is written at a time.
const paddingBytes = 64 << 10

// streams reports whether the array's chunks are encoded a part at a time.
func (a *array) streams() bool { return a.chunkBytes() > format.MaxWholeChunk }

// writerBytes is the memory of one writer.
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

// writer implements format.ChunkWriter. It leaves out the chunks that hold only the fill value.
type writer struct {
	*array
	tree    store.TreeWriter
	spare   *encoders
	encoder *encoder // nil until the first chunk
	out     file     // has no key between two files

	// The chunk that is being written:
	start    int64          // in the file
	stream   io.WriteCloser // nil unless it is large and has begun
	position int64          // how many bytes the stream has got
}

func (w *writer) Write(box format.Box, elements []byte) (err error) {
	if w.out.key == "" {
		if err := w.beginFile(box.Start); err != nil {
			return err
		}
	}
	if w.streams() {
		err = w.writePart(box, elements)
	} else if !holdsOnly(elements, w.fill) {
		err = w.writeWhole(box, elements)
	}
	if err == nil && w.reachesEnd(box, w.chunk) {
		err = w.endChunk(box.Start)
	}
	if err == nil && w.reachesEnd(box, w.file) {
		err = w.endFile()
	}
	return err
}

// reachesEnd reports whether a box has the last element of its chunk, or of its shard.
func (w *writer) reachesEnd(box format.Box, cut tensor.Shape) bool {
	for axis, start := range box.Start {
		if end := start + box.Shape[axis]; end%cut[axis] != 0 && end != w.shape[axis] {
			return false
		}
	}
	return true
}

func (w *writer) beginFile(element tensor.Shape) (err error) {
	if w.encoder == nil {
		if w.encoder, err = w.spare.take(w.array); err != nil {
			return err
		}
	}
	e := w.encoder
	w.out = file{tree: w.tree, key: w.keyOf(element), pending: e.pending[:0], sums: w.checksum}
	w.start = 0
	if w.index != nil {
		e.index = withRoom(e.index, int(w.indexBytes()))[:w.chunksInFile()*entryBytes]
		repeat(e.index, []byte{0xff}, 0)
	}
	return nil
}

func (w *writer) writeWhole(box format.Box, elements []byte) error {
	e, size := w.encoder, w.typ.Size()
	if !box.Shape.Equal(w.chunk) {
		e.padded = withRoom(e.padded, int(w.chunkBytes()))
		repeat(e.padded, w.fill, 0)
		layout.Copy(
			tensor.View{Data: e.padded, Shape: box.Shape, Strides: w.chunk.Strides(size), Size: size},
			tensor.View{Data: elements, Shape: box.Shape, Strides: box.Shape.Strides(size), Size: size})
		elements = e.padded
	}
	if w.index == nil && !w.checksum {
		return w.tree.Put(w.out.key, e.encode(elements))
	}
	_, err := w.out.Write(e.encode(elements))
	return err
}

// writePart adds a box to a large chunk, with the padding that comes before each of its runs.
func (w *writer) writePart(box format.Box, elements []byte) (err error) {
	if w.stream == nil {
		if holdsOnly(elements, w.fill) {
			return nil // if anything else follows, this is written as padding
		}
		w.position = 0
		if w.stream, err = w.encoder.stream(&w.out, w.chunkBytes()); err != nil {
			return err
		}
	}
	outer := len(box.Shape) - 1
	for outer > 0 && box.Shape[outer] == w.chunk[outer] {
		outer--
	}
	outer = max(outer, 0)
	strides := w.chunk.Strides(w.typ.Size())
	run := int(box.Shape[outer:].Count()) * w.typ.Size()
	for i := int64(0); err == nil && len(elements) > 0; i++ {
		offset, rest := int64(0), i
		for axis, start := range slices.Backward(box.Start) {
			index := start % w.chunk[axis]
			if axis < outer {
				index += rest % box.Shape[axis]
				rest /= box.Shape[axis]
			}
			offset += index * strides[axis]
		}
		if err = w.padTo(offset); err == nil {
			_, err = w.stream.Write(elements[:run])
		}
		w.position += int64(run)
		elements = elements[run:]
	}
	return err
}

func (w *writer) padTo(offset int64) error {
	e := w.encoder
	for w.position < offset {
		e.padded = withRoom(e.padded, paddingBytes)[:min(paddingBytes, offset-w.position)]
		repeat(e.padded, w.fill, w.position)
		if _, err := w.stream.Write(e.padded); err != nil {
			return err
		}
		w.position += int64(len(e.padded))
	}
	return nil
}

func (w *writer) endChunk(element tensor.Shape) error {
	if w.stream != nil {
		if err := w.padTo(w.chunkBytes()); err != nil {
			return err
		}
		if err := w.stream.Close(); err != nil {
			return err
		}
		w.stream = nil
	}
	if w.out.size() == w.start {
		return nil
	}
	if w.checksum {
		if _, err := w.out.Write(binary.LittleEndian.AppendUint32(nil, w.out.crc)); err != nil {
			return err
		}
		w.out.crc = 0
	}
	if w.index != nil {
		entry := w.encoder.index[w.entryOf(element):]
		binary.LittleEndian.PutUint64(entry, uint64(w.start))
		binary.LittleEndian.PutUint64(entry[entryBytes/2:], uint64(w.out.size()-w.start))
	}
	w.start = w.out.size()
	return nil
}

func (w *writer) endFile() error {
	e := w.encoder
	if w.index != nil && w.out.size() > 0 {
		if _, err := w.out.Write(binary.LittleEndian.AppendUint32(e.index, crc32.Checksum(e.index, castagnoli()))); err != nil {
			return err
		}
	}
	err := w.out.finish()
	e.pending = w.out.pending
	w.out = file{}
	return err
}

func (w *writer) Close() {
	_ = w.out.close() // the run has failed already if a file is still open
	if w.encoder != nil {
		w.spare.give(w.encoder)
	}
}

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

// paddingBytes is how much of a streamed chunk's padding is written at a time.
const paddingBytes = 64 << 10

// writer implements format.ChunkWriter. It leaves out the chunks that hold only the fill value.
type writer struct {
	*array
	tree    store.TreeWriter
	spare   *encoders
	encoder *encoder            // nil until the first chunk
	open    map[int64]*openFile // by their numbers in the grid
}

// openFile is a chunk or a shard that is not complete.
type openFile struct {
	file
	entries []byte // of a shard's index

	// The chunk that is being written:
	start    int64          // in the file
	stream   io.WriteCloser // nil unless it comes in parts and has begun
	position int64          // how many bytes the stream has got
}

func (w *writer) Write(box format.Box, elements []byte) error {
	number := w.fileNumber(box.Start)
	f, err := w.fileFor(number, box.Start)
	if err != nil {
		return err
	}
	endsChunk := w.reachesEnd(box, w.chunk)
	if w.streams() || !endsChunk || !w.startsChunk(box) {
		err = w.writePart(f, box, elements)
	} else if !holdsOnly(elements, w.fill) {
		err = w.writeWhole(f, box, elements)
	}
	if err == nil && endsChunk {
		err = w.endChunk(f, box.Start)
	}
	if err == nil && w.reachesEnd(box, w.file) {
		delete(w.open, number)
		err = w.endFile(f)
	}
	return err
}

func (w *writer) fileNumber(element tensor.Shape) (number int64) {
	for axis, index := range element {
		number = number*tensor.CeilDiv(w.shape[axis], w.file[axis]) + index/w.file[axis]
	}
	return number
}

func (w *writer) startsChunk(box format.Box) bool {
	for axis, start := range box.Start {
		if start%w.chunk[axis] != 0 {
			return false
		}
	}
	return true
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

// fileFor begins the file of an element, unless it is open.
func (w *writer) fileFor(number int64, element tensor.Shape) (f *openFile, err error) {
	if f = w.open[number]; f != nil {
		return f, nil
	}
	if w.encoder == nil {
		if w.encoder, err = w.spare.take(w.array); err != nil {
			return nil, err
		}
		w.open = map[int64]*openFile{}
	}
	f = w.encoder.takeFile()
	f.file = file{tree: w.tree, key: w.keyOf(element), pending: f.pending[:0], sums: w.checksum}
	f.start = 0
	if w.index != nil {
		f.entries = withRoom(f.entries, int(w.indexBytes()))[:w.chunksInFile()*entryBytes]
		repeat(f.entries, []byte{0xff}, 0)
	}
	w.open[number] = f
	return f, nil
}

func (w *writer) writeWhole(f *openFile, box format.Box, elements []byte) error {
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
		return w.tree.Put(f.key, e.encode(elements))
	}
	_, err := f.Write(e.encode(elements))
	return err
}

// writePart adds a box to a chunk, with the padding that comes before each of its runs.
func (w *writer) writePart(f *openFile, box format.Box, elements []byte) (err error) {
	if f.stream == nil {
		if holdsOnly(elements, w.fill) {
			return nil // if anything else follows, this is written as padding
		}
		f.position = 0
		if f.stream, err = w.encoder.stream(&f.file, w.chunkBytes()); err != nil {
			return err
		}
	}
	outer := max(len(box.Shape)-1, 0)
	for outer > 0 && box.Shape[outer] == w.chunk[outer] {
		outer--
	}
	runBytes := int(box.Shape[outer:].Count()) * w.typ.Size()
	for run := int64(0); err == nil && len(elements) > 0; run++ {
		if err = w.padTo(f, w.offsetOfRun(box, outer, run)); err == nil {
			_, err = f.stream.Write(elements[:runBytes])
		}
		f.position += int64(runBytes)
		elements = elements[runBytes:]
	}
	return err
}

// offsetOfRun gives where in its chunk one of a box's runs starts. The runs are counted along the first outer axes.
func (w *writer) offsetOfRun(box format.Box, outer int, run int64) (offset int64) {
	stride := int64(w.typ.Size())
	for axis, start := range slices.Backward(box.Start) {
		index := start % w.chunk[axis]
		if axis < outer {
			index += run % box.Shape[axis]
			run /= box.Shape[axis]
		}
		offset += index * stride
		stride *= w.chunk[axis]
	}
	return offset
}

func (w *writer) padTo(f *openFile, offset int64) error {
	e := w.encoder
	for f.position < offset {
		e.padded = withRoom(e.padded, paddingBytes)[:min(paddingBytes, offset-f.position)]
		repeat(e.padded, w.fill, f.position)
		if _, err := f.stream.Write(e.padded); err != nil {
			return err
		}
		f.position += int64(len(e.padded))
	}
	return nil
}

func (w *writer) endChunk(f *openFile, element tensor.Shape) error {
	if f.stream != nil {
		if err := w.padTo(f, w.chunkBytes()); err != nil {
			return err
		}
		if err := f.stream.Close(); err != nil {
			return err
		}
		f.stream = nil
	}
	if f.size() == f.start {
		return nil
	}
	if w.checksum {
		if _, err := f.Write(binary.LittleEndian.AppendUint32(nil, f.crc)); err != nil {
			return err
		}
		f.crc = 0
	}
	if w.index != nil {
		entry := f.entries[w.entryOf(element):]
		binary.LittleEndian.PutUint64(entry, uint64(f.start))
		binary.LittleEndian.PutUint64(entry[entryBytes/2:], uint64(f.size()-f.start))
	}
	f.start = f.size()
	return nil
}

func (w *writer) endFile(f *openFile) (err error) {
	if w.index != nil && f.size() > 0 {
		_, err = f.Write(binary.LittleEndian.AppendUint32(f.entries, crc32.Checksum(f.entries, castagnoli())))
	}
	if err != nil {
		_ = f.close() // the first error is the cause
		return err
	}
	w.encoder.idleFiles = append(w.encoder.idleFiles, f)
	return f.finish()
}

func (w *writer) Close() {
	for _, f := range w.open {
		_ = f.close() // the run has failed already if a file is still open
	}
	if w.encoder != nil {
		w.spare.give(w.encoder)
	}
}

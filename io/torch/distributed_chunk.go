package torch

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// chunkMemory is what the header of a chunk may take, which describes one tensor.
const chunkMemory = 256 << 10

// chunk is the part of a tensor that one rank has saved.
type chunk struct {
	*chunkBox
	*chunkRange // nil if the metadata gives none
}

func (c chunk) checkRange() error {
	switch {
	case c.chunkRange == nil:
		return fmt.Errorf("the checkpoint is damaged: it does not say where the chunk at %v is", c.box().Start)
	case c.transformed:
		return errors.New("its chunks are compressed, which tproc does not read; save the checkpoint without extensions")
	}
	return nil
}

// readChunk finds a chunk's elements in the file that holds it.
func (t *sharded) readChunk(ctx context.Context, in store.Input, c chunk, options format.ReadOptions) (*format.Tensor, error) {
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	if c.offset > size || c.length > size-c.offset {
		return nil, fmt.Errorf("the file is cut short: it has %d bytes, and the chunk has %d from byte %d", size, c.length, c.offset)
	}
	if c.length == c.box().Shape.Count()*int64(t.dtype.Size()) {
		return nil, errors.New("it was saved with SerializationFormat.SAFETENSORS, which tproc does not read; save it in the default format")
	}
	ends, err := readEnds(io.NewSectionReader(in, c.offset, c.length))
	if err != nil {
		return nil, err
	}
	file, err := load(ctx, ends, c.length, options)
	if err != nil {
		return nil, err
	}
	v, _, err := viewOf(file.Value)
	if err != nil {
		return nil, err
	}
	if v.dtype != t.dtype || !v.shape.Equal(c.box().Shape) {
		return nil, fmt.Errorf("it is %s of shape %v, and the metadata says %s of shape %v", v.dtype.name, v.shape, t.dtype.name, c.box().Shape)
	}
	data, closer, err := file.open(v.storage)
	if err != nil {
		return nil, err
	}
	if closer != nil || data.Swap > 1 {
		return nil, unreadablef("it is compressed or big-endian")
	}
	// The engine can map the file itself, and read it ahead.
	data.Source = in
	data.Offset += c.offset
	if data.Check != nil {
		data.Check.Offset += c.offset
		data.Check.Mismatch = errChunkCRC
	}
	return v.in(data)
}

var errChunkCRC = errors.New("the checkpoint is damaged: a chunk does not have the CRC-32 that its file records")

// withEnds is a chunk whose first and last bytes are in memory. Its many small headers lie there, and so take two reads.
type withEnds struct {
	*io.SectionReader
	head, tail []byte
}

func readEnds(section *io.SectionReader) (*withEnds, error) {
	const endBytes = 1536
	length := min(section.Size(), endBytes)
	both := make([]byte, 2*length)
	w := &withEnds{section, both[:length], both[length:]}
	if err := format.ReadFull(section, w.head, 0, "a chunk"); err != nil {
		return nil, err
	}
	return w, format.ReadFull(section, w.tail, section.Size()-length, "a chunk")
}

func (w *withEnds) ReadAt(p []byte, offset int64) (int, error) {
	end, tailStart := offset+int64(len(p)), w.Size()-int64(len(w.tail))
	switch {
	case offset < 0 || end < 0:
	case end <= int64(len(w.head)):
		return copy(p, w.head[offset:]), nil
	case offset >= tailStart && end <= w.Size():
		return copy(p, w.tail[offset-tailStart:]), nil
	}
	return w.SectionReader.ReadAt(p, offset)
}

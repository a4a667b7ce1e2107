package arrow

import (
	"bytes"
	"cmp"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// frames is the store.Frames of a compressed tensor. A frame is one chunk, or several small ones that lie close together.
// Those are fetched by one read, and share the cost of borrowing a decoder.
type frames struct {
	*chunks
	ends []int // the index of the chunk after each frame
}

// groupBytes bounds the inflated bytes of a frame of several chunks.
const groupBytes = 16 << 10

func newFrames(c *chunks) *frames {
	f := &frames{chunks: c}
	for first := 0; first < len(c.list); {
		first = c.groupEnd(first)
		f.ends = append(f.ends, first)
	}
	return f
}

// stored gives the range of the file that holds a chunk.
func (c *chunks) stored(i int) (start, end int64) {
	if b := c.list[i].compressed; b != nil {
		return b.offset, b.offset + b.stored
	}
	return c.list[i].offset, c.list[i].offset + c.list[i].end - c.start(i)
}

// codec gives nil if a chunk is read without a decoder.
func (c *chunks) codec(i int) store.Codec {
	if c.list[i].compressed == nil || c.sharesBuffers {
		return nil
	}
	return c.list[i].compressed.decoder
}

// groupEnd gives the index after the last chunk that shares a frame with the first.
func (c *chunks) groupEnd(first int) int {
	groupStart, groupEnd := c.stored(first)
	codec := c.codec(first)
	i := first + 1
	for ; i < len(c.list) && !c.sharesBuffers; i++ {
		start, end := c.stored(i)
		isClose := start >= groupEnd && start-groupEnd <= smallBufferBytes
		fits := end-groupStart <= int64(len(copyBuffer{})) && c.list[i].end-c.start(first) <= groupBytes
		codec = cmp.Or(codec, c.codec(i))
		if !isClose || !fits || c.codec(i) != nil && c.codec(i) != codec {
			break
		}
		groupEnd = end
	}
	return i
}

// chunksOf gives the chunks [first, end) of a frame.
func (f *frames) chunksOf(frame int) (first, end int) {
	if frame == 0 {
		return 0, f.ends[0]
	}
	return f.ends[frame-1], f.ends[frame]
}

// Len implements store.Frames.
func (f *frames) Len() int { return len(f.ends) }

// Frame implements store.Frames.
func (f *frames) Frame(frame int) (codec store.Codec, length int64) {
	first, end := f.chunksOf(frame)
	for i := first; i < end && codec == nil; i++ {
		codec = f.codec(i)
	}
	return codec, f.start(end) - f.start(first)
}

// Open implements store.Frames.
func (f *frames) Open(frame int, decoder store.Decoder) (io.Reader, error) {
	first, end := f.chunksOf(frame)
	if end-first == 1 {
		return f.open(first, f.file.in, decoder)
	}
	storedStart, _ := f.stored(first)
	_, storedEnd := f.stored(end - 1)
	block := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(block)
	fetched := &filePart{block[:storedEnd-storedStart], storedStart}
	if err := format.ReadFull(f.file.in, fetched.data, storedStart, "a batch"); err != nil {
		return nil, err
	}
	var inflated bytes.Buffer
	inflated.Grow(int(f.start(end)-f.start(first)) + bytes.MinRead)
	for i := first; i < end; i++ {
		source, err := f.open(i, fetched, decoder)
		if err != nil {
			return nil, err
		}
		if _, err := inflated.ReadFrom(source); err != nil {
			return nil, err
		}
	}
	return &inflated, nil
}

// filePart is the bytes of a file from start on. It is read by offsets in the file.
type filePart struct {
	data  []byte
	start int64
}

func (f *filePart) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(f.data).ReadAt(p, offset-f.start)
}

// open gives a reader of one chunk. in reads the file.
func (c *chunks) open(i int, in io.ReaderAt, decoder store.Decoder) (io.Reader, error) {
	chunk := c.list[i]
	n := chunk.end - c.start(i)
	if chunk.compressed == nil {
		return io.NewSectionReader(in, chunk.offset, n), nil
	}
	if c.sharesBuffers {
		return io.NewSectionReader(spilled{c.file, chunk.compressed}, chunk.offset, n), nil
	}
	source, err := chunk.compressed.inflate(in, decoder)
	if err != nil {
		return nil, err
	}
	_, err = io.CopyN(io.Discard, source, chunk.offset)
	return io.MultiReader(io.LimitReader(source, n), drain{source}), err
}

// spilled reads a compressed buffer at any offset through the file's spill, so that it is inflated only once.
type spilled struct {
	file       *ipcFile
	compressed *compressedBuffer
}

func (s spilled) ReadAt(p []byte, offset int64) (int, error) {
	if err := s.file.readCompressed(s.file.in, *s.compressed, s.compressed.offset, p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// drain gives no bytes. It reads its source to the end, where the length and checksum are verified.
type drain struct{ source io.Reader }

func (d drain) Read([]byte) (int, error) {
	if _, err := io.Copy(io.Discard, d.source); err != nil {
		return 0, err
	}
	return 0, io.EOF
}

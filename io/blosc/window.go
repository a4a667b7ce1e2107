package blosc

import (
	"errors"
	"io"
)

const (
	// readAhead joins the reads of short blocks, and lets one read fetch all of a short chunk.
	readAhead = 256 << 10
	// startAhead is enough of a long chunk for its header and, usually, its offsets.
	startAhead = 1 << 10
)

// window holds the part of a stored chunk that was read last, or all of a chunk that is already in memory.
type window struct {
	source io.ReaderAt
	size   int64  // of the chunk
	start  int64  // the offset of held
	held   []byte // a part of buffer, or the source's own memory
	buffer []byte
	ahead  int // the least that is read at a time
}

func (w *window) reset(source io.ReaderAt, size int64) {
	*w = window{source: source, size: size, buffer: w.buffer, ahead: readAhead}
	if size > readAhead {
		w.ahead = startAhead
	}
	if memory, ok := source.(interface{ Bytes() []byte }); ok && int64(len(memory.Bytes())) >= size {
		w.held = memory.Bytes()
	}
}

// from gives what is held from offset on, which may be nothing.
func (w *window) from(offset int64) []byte {
	if offset < w.start || offset > w.start+int64(len(w.held)) {
		return nil
	}
	return w.held[offset-w.start:]
}

// bytes gives a range within the chunk. It is valid until the next call.
func (w *window) bytes(offset int64, n int) ([]byte, error) {
	known := w.from(offset)
	if len(known) >= n {
		return known[:n], nil
	}
	w.held = nil
	wanted := int(min(int64(max(n, w.ahead)), w.size-offset))
	if cap(w.buffer) < wanted {
		// Stored lengths vary, so leave room for longer ones.
		w.buffer = make([]byte, wanted+wanted/8)
	}
	if err := w.fill(w.buffer[:wanted], known, offset); err != nil {
		return nil, err
	}
	w.start, w.held = offset, w.buffer[:wanted]
	return w.held[:n], nil
}

// read fills p with a range within the chunk, without moving the window.
func (w *window) read(p []byte, offset int64) error { return w.fill(p, w.from(offset), offset) }

// fill reads the range at offset into p, except for its start, which is known.
func (w *window) fill(p, known []byte, offset int64) error {
	done := copy(p, known)
	if done == len(p) {
		return nil
	}
	n, err := w.source.ReadAt(p[done:], offset+int64(done))
	switch {
	case done+n == len(p):
		return nil
	case err == nil || err == io.EOF:
		return errCutShort
	}
	return err
}

var errCutShort = errors.New("the Blosc chunk is cut short")

package blosc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Writer encodes one chunk that need not fit in memory. It gives the bytes that Append gives.
type Writer struct {
	encoder *Encoder
	to      io.WriterAt
	header  header // its size is what has been written so far
	missing int    // how much data is still to come
	start   []byte // room for the header, and the offsets of the blocks so far
	pending []byte // the start of a block
	err     error
}

var errClosed = errors.New("the Blosc chunk is already closed")

// NewWriter starts a chunk with length bytes of data, at offset 0 of to. The blocks are written in order, and Close
// writes the header and the offsets before them. Several may be open. After Close, the Encoder reuses the Writer.
func (e *Encoder) NewWriter(to io.WriterAt, length int64) *Writer {
	if len(e.closed) == 0 {
		e.closed = append(e.closed, new(Writer))
	}
	w := e.closed[len(e.closed)-1]
	e.closed = e.closed[:len(e.closed)-1]
	*w = Writer{encoder: e, to: to, start: w.start, pending: w.pending}
	if length < 0 || length > MaxChunk {
		w.err = fmt.Errorf("a Blosc chunk cannot hold %d bytes; the limit is %d", length, MaxChunk)
		return w
	}
	w.header, w.missing = e.options.header(int(length)), int(length)
	w.header.size = headerBytes
	if !w.header.stored {
		w.header.size = int(w.header.firstBlock())
	}
	w.start = resize(w.start, w.header.size)[:headerBytes]
	w.pending = w.pending[:0]
	return w
}

// Write takes the next piece of the data.
func (w *Writer) Write(p []byte) (n int, err error) {
	if w.err == nil && len(p) > w.missing {
		w.err = fmt.Errorf("a Blosc chunk of %d bytes was given %d too many", w.header.length, len(p)-w.missing)
	}
	for w.err == nil && n < len(p) {
		blockSize := min(w.header.blockSize, len(w.pending)+w.missing)
		piece := p[n:]
		piece = piece[:min(len(piece), blockSize-len(w.pending))]
		w.missing -= len(piece)
		n += len(piece)
		if len(piece) == blockSize {
			w.err = w.writeBlock(piece)
			continue
		}
		if len(w.pending) == 0 {
			w.pending = resize(w.pending, w.header.blockSize)[:0]
		}
		w.pending = append(w.pending, piece...)
		if len(w.pending) == blockSize {
			w.err = w.writeBlock(w.pending)
			w.pending = w.pending[:0]
		}
	}
	return n, w.err
}

func (w *Writer) writeBlock(block []byte) error {
	h, e := &w.header, w.encoder
	if !h.stored {
		w.start = binary.LittleEndian.AppendUint32(w.start, uint32(h.size))
		e.encoded = resize(e.encoded, len(block)+slack)
		block = e.encoded[:e.encodeBlock(h, e.encoded, block)]
	}
	_, err := w.to.WriteAt(block, int64(h.size))
	h.size += len(block)
	return err
}

// Close finishes the chunk, and gives its stored length.
func (w *Writer) Close() (stored int64, err error) {
	switch {
	case w.err != nil:
		return 0, w.err
	case w.missing > 0:
		return 0, fmt.Errorf("a Blosc chunk of %d bytes was given %d too few", w.header.length, w.missing)
	}
	w.err = errClosed
	w.encoder.closed = append(w.encoder.closed, w)
	w.header.put(w.start)
	if _, err := w.to.WriteAt(w.start, 0); err != nil {
		return 0, err
	}
	return int64(w.header.size), nil
}

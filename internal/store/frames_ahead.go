package store

import (
	"bytes"
	"io"
	"math/bits"
	"slices"
	"sync"
)

// This file inflates the frames after the current one on other cores, while the pool has room.

// aheadFrame is a frame that is being inflated into a buffer.
type aheadFrame struct {
	buffer   lease
	err      error
	inflated sync.WaitGroup
}

func (r *frameReader) readAhead() {
	const largestFrame = 32 << 20 // larger ones are streamed
	for len(r.ahead) < r.depth {
		i := r.index + 1 + len(r.ahead)
		if i == r.end {
			return
		}
		codec, length := r.frames.Frame(i)
		if codec == nil || length > largestFrame {
			return
		}
		decoder, buffer, ok := r.pool.tryGet(codec, bufferFor(length))
		if !ok {
			return
		}
		next := &aheadFrame{buffer: buffer}
		next.inflated.Go(func() {
			defer decoder.put()
			_, next.err = decodeInto(&next.buffer, r.frames, i, &decoder)
		})
		r.ahead = append(r.ahead, next)
	}
}

// decodeInto decodes a whole frame into a leased buffer.
func decodeInto(buffer *lease, frames Frames, i int, decoder *lease) (*frameBuffer, error) {
	source, err := openWith(frames, i, decoder)
	if err != nil {
		return nil, err
	}
	opened, err := buffer.open()
	if err != nil {
		return nil, err
	}
	return opened.(*frameBuffer), opened.Reset(source)
}

// takeAhead makes the first of the frames ahead the current one.
func (r *frameReader) takeAhead() error {
	next := r.ahead[0]
	r.ahead = slices.Delete(r.ahead, 0, 1)
	r.readAhead()
	next.inflated.Wait()
	r.lease = next.buffer
	r.current = next.buffer.decoder
	return next.err
}

// dropAhead discards the frames ahead and stops reading ahead. After that, each frame that is read to its end without an
// eviction lets the reader go one frame further ahead.
func (r *frameReader) dropAhead() {
	for _, frame := range r.ahead {
		frame.inflated.Wait()
		frame.buffer.put()
	}
	r.ahead = nil
	r.depth = 0
	r.evicted = true
}

// bufferSize is the Codec of buffers, so that the pool counts and reuses them as it does decoders.
type bufferSize int64

// bufferFor rounds up by at most an eighth, so that frames of about one length share buffers.
// It leaves a byte for the read that meets the end.
func bufferFor(length int64) bufferSize {
	step := max(4<<10, int64(1)<<bits.Len64(uint64(length))/16)
	return bufferSize((length/step + 1) * step)
}

func (s bufferSize) Memory() int64 { return int64(s) }

func (s bufferSize) NewDecoder() (Decoder, error) { return &frameBuffer{data: make([]byte, s)}, nil }

// frameBuffer reads all of its source at Reset.
type frameBuffer struct {
	bytes.Reader
	data []byte
}

func (b *frameBuffer) Reset(source io.Reader) error {
	n, err := fill(source, b.data)
	b.Reader.Reset(b.data[:n])
	if err == io.EOF {
		return nil
	}
	return err
}

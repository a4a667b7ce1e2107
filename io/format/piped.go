package format

import (
	"errors"
	"fmt"
	"io"

	"github.com/tproc/tproc/io/store"
)

// EndingAt gives the source for an input that must hold nothing past size bytes, where the reader has checked
// that of a file. A pipe's length is not known ahead, so the read that reaches size fails if more follows.
func EndingAt(in store.Input, size int64) io.ReaderAt {
	if !in.Piped() {
		return in
	}
	return &endingPipe{in, size}
}

type endingPipe struct {
	in   io.ReaderAt
	size int64
}

func (e *endingPipe) ReadAt(p []byte, offset int64) (int, error) {
	return e.read(e.in.ReadAt, p, offset)
}

func (e *endingPipe) ReadOnceAt(p []byte, offset int64) (int, error) {
	if once, ok := e.in.(store.OnceReader); ok {
		return e.read(once.ReadOnceAt, p, offset)
	}
	return e.ReadAt(p, offset)
}

func (e *endingPipe) read(readAt func([]byte, int64) (int, error), p []byte, offset int64) (int, error) {
	n, err := readAt(p, offset)
	if err != nil || offset+int64(n) < e.size {
		return n, err
	}
	switch more, err := e.in.ReadAt(make([]byte, 1), e.size); {
	case more > 0:
		return 0, fmt.Errorf("the input goes on after the %d bytes that its types and shapes account for", e.size)
	case !errors.Is(err, io.EOF):
		return 0, err
	}
	return n, nil
}

package store

import (
	"sync"
)

// Buffer is an Output held in memory.
type Buffer struct {
	Data       []byte
	Sequential bool // refuse WriteAt, as a pipe does

	mu       sync.Mutex
	appended int64
}

// Seekable reports whether WriteAt works.
func (b *Buffer) Seekable() bool { return !b.Sequential }

func (b *Buffer) Write(p []byte) (int, error) {
	b.put(p, b.appended)
	b.appended += int64(len(p))
	return len(p), nil
}

// WriteAt grows the buffer as needed.
func (b *Buffer) WriteAt(p []byte, offset int64) (int, error) {
	if b.Sequential {
		return 0, errNotSeekable
	}
	b.put(p, offset)
	return len(p), nil
}

func (b *Buffer) put(p []byte, offset int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if missing := offset + int64(len(p)) - int64(len(b.Data)); missing > 0 {
		b.Data = append(b.Data, make([]byte, missing)...)
	}
	copy(b.Data[offset:], p)
}

package arrow

import (
	"bytes"
	"io"
	"slices"

	"github.com/tproc/tproc/internal/store"
)

// spoolBytes is the most that a spool keeps in memory. Any batch of several rows fits.
const spoolBytes = compressedBatchBytes + compressedBatchBytes/4

// spool holds the bytes of a batch. A single row may be larger than a batch should be, and then the excess goes to scratch space.
type spool struct {
	space    store.ScratchSpace
	head     []byte
	tail     store.Scratch
	tailSize int64
}

func (s *spool) size() int64 { return int64(len(s.head)) + s.tailSize }

func (s *spool) Write(p []byte) (int, error) {
	n := min(len(p), spoolBytes-len(s.head))
	s.head = append(s.head, p[:n]...)
	if n == len(p) {
		return n, nil
	}
	if s.tail == nil {
		s.tail = s.space.NewScratch()
	}
	rest, err := s.tail.WriteAt(p[n:], s.tailSize)
	s.tailSize += int64(rest)
	return n + rest, err
}

func (s *spool) reader() io.Reader {
	if s.tail == nil {
		return bytes.NewReader(s.head)
	}
	return io.MultiReader(bytes.NewReader(s.head), io.NewSectionReader(s.tail, 0, s.tailSize))
}

// reset empties the spool, and makes room for about size bytes.
func (s *spool) reset(size int64) {
	if s.tail != nil {
		_ = s.tail.Close() // it holds nothing that is still wanted
	}
	*s = spool{space: s.space, head: slices.Grow(s.head[:0], int(min(size, spoolBytes)))}
}

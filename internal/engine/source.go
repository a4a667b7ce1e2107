package engine

import (
	"context"
	"errors"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// source is the bytes behind stored arrays.
type source struct {
	reader    io.ReaderAt
	low, high int64 // the range that the arrays use; known for files only
	remote    bool
	uncounted bool     // its bytes are left out of Engine.Moved and of forecasts
	checks    []*check // not yet verified
	onDisk    bool     // it is scratch space that should be read without the page cache
	warming   bool     // it is read only to bring it into the page cache
	// loadedBytes is how much of it passes have read in loads.
	loadedBytes int64

	// For the length of one pass:
	once store.OnceReader // set if nothing that the pass reads is needed again
	sum  *crcSum          // set if the pass verifies the check as it reads
}

var errCutShort = errors.New("the data ends early: the file is cut short, or shrank during the run")

// forwardOnly reports whether the source is a pipe or a decompressor, which must keep a copy of whatever is read again.
func (s *source) forwardOnly() bool {
	_, once := s.reader.(store.OnceReader)
	return once
}

func readFull(from io.ReaderAt, p []byte, offset int64) error {
	n, err := from.ReadAt(p, offset)
	return unlessFull(n, p, err)
}

// unlessFull gives the error of a read of n bytes, which is nil if they filled p.
func unlessFull(n int, p []byte, err error) error {
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return errCutShort
	}
	return err
}

func (s *source) readAt(w *worker, p []byte, offset int64) (err error) {
	if s.once != nil {
		n, readErr := s.once.ReadOnceAt(p, offset)
		err = unlessFull(n, p, readErr)
	} else if loaded := w.load.copyTo(p, s, offset); loaded < len(p) {
		err = readFull(s.reader, p[loaded:], offset+int64(loaded))
	}
	if err != nil {
		return err
	}
	s.count(w, p, offset)
	return nil
}

// count adds bytes that a tile has read to the checksum and to the totals.
func (s *source) count(w *worker, p []byte, offset int64) {
	if s.sum != nil {
		s.sum.add(p, offset)
	}
	if !s.uncounted {
		w.bytesRead += int64(len(p))
	}
}

// readRuns fills p with runs that start at offset and every stride bytes after it.
func (s *source) readRuns(w *worker, p []byte, run, offset, stride int64) (err error) {
	atOnce := s.sum == nil && int64(len(p)) > run
	loaded := w.load.from(s, offset)
	if atOnce && int64(len(loaded)) >= (int64(len(p))/run-1)*stride+run {
		w.bytesRead += int64(len(p))
		w.gatherRuns(p, loaded, run, stride)
		return nil
	}
	if file, ok := s.reader.(store.CachedFile); ok && atOnce && loaded == nil {
		w.bytesRead += int64(len(p))
		if err = file.ReadRuns(p, int(run), offset, stride); errors.Is(err, io.EOF) {
			return errCutShort
		}
		return err
	}
	for ; len(p) > 0 && err == nil; p, offset = p[run:], offset+stride {
		err = s.readAt(w, p[:run], offset)
	}
	return err
}

func byteRange(reader io.ReaderAt, offset, length int64, remote bool) *stored {
	return newStored(tensor.Uint8, tensor.Shape{length}, format.Data{Source: reader, Offset: offset}, remote)
}

func (s *source) spillCost() float64 { return float64(s.high-s.low) * (remoteByteCost + spillByteCost) }

func (*source) declineSpill() bool { return false }

// spill downloads a remote source to scratch space, for a pass that would otherwise make many short requests.
func (s *source) spill(ctx context.Context, session *Session) error {
	scratch := session.newFullScratch(s.high - s.low)
	err := session.Write(ctx, byteRange(s.reader, s.low, s.high-s.low, s.remote), Destination{At: scratch})
	if err == nil {
		s.reader = shifted{scratch, s.low}
		s.remote = false
	}
	return err
}

// shifted reads a copy of a source's bytes, which begins at offset from, by their offsets in the source.
type shifted struct {
	copied io.ReaderAt
	from   int64
}

func (s shifted) ReadAt(p []byte, offset int64) (int, error) {
	return s.copied.ReadAt(p, offset-s.from)
}

// check is a CRC that a range of a reader must have.
type check struct {
	format.Check
	reader io.ReaderAt
	remote bool
	joined bool // the reader is one of several that were joined into the source, and has its own offsets
}

// sumRange adds the bytes [from, to) to sum, in a separate pass.
func (c *check) sumRange(ctx context.Context, session *Session, sum *crcSum, from, to int64) error {
	return session.scan(ctx, false, func(tile Tile) error {
		sum.add(tile.Data[0], from+tile.Box.Start[0])
		return nil
	}, byteRange(c.reader, from, to-from, c.remote))
}

// verdict gives the check's error if the finished sum is wrong. A forecast has read nothing, and so finds no error.
func (c *check) verdict(session *Session, sum *crcSum) error {
	if session.forecast == nil && sum.value() != c.CRC {
		return c.Mismatch
	}
	return nil
}

// begin prepares the source for a pass. If the pass reads each byte exactly once, it computes the checksum as it goes.
// Otherwise the checksums are verified first, in separate passes.
func (s *source) begin(ctx context.Context, session *Session, use sourceUse) error {
	if session.Unchecked {
		s.checks = nil
	}
	if len(s.checks) == 1 && use.inOneSweep && use.bytes == s.high-s.low && s.checks[0].spans(s) {
		c := s.checks[0]
		s.sum = &crcSum{end: c.Offset + c.Length}
		if err := c.sumRange(ctx, session, s.sum, c.Offset, s.low); err != nil {
			return err
		}
	}
	for s.sum == nil && len(s.checks) > 0 {
		c := s.checks[0]
		sum := &crcSum{end: c.Offset + c.Length}
		if err := c.sumRange(ctx, session, sum, c.Offset, sum.end); err != nil {
			return err
		}
		if err := c.verdict(session, sum); err != nil {
			return err
		}
		s.checks = s.checks[1:]
	}
	if stream, ok := s.reader.(*store.Stream); ok && session.forecast == nil {
		stream.StartAt(use.start)
	}
	if once, ok := s.reader.(store.OnceReader); ok && use.last {
		s.once = once
	}
	return nil
}

// spans reports whether the checksum covers all the bytes of s.
func (c *check) spans(s *source) bool {
	return !c.joined && c.Offset <= s.low && s.high <= c.Offset+c.Length
}

// end undoes begin. If the pass succeeded and computed a checksum, it verifies that.
func (s *source) end(ctx context.Context, session *Session, succeeded bool) error {
	if s.once == nil && s.sum == nil {
		return nil
	}
	sum := s.sum
	s.once, s.sum = nil, nil
	if sum == nil || !succeeded {
		return nil
	}
	c := s.checks[0]
	if err := c.sumRange(ctx, session, sum, s.high, sum.end); err != nil {
		return err
	}
	s.checks = nil
	return c.verdict(session, sum)
}

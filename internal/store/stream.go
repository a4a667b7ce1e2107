package store

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"math"
	"sort"
	"sync"
)

// Stream gives random access to a source that only moves forward, such as a pipe or a
// decompressor, by spilling to scratch space whatever may be asked for again.
// Its methods may be called from many goroutines.
type Stream struct {
	open  func() (io.ReadCloser, error)
	space ScratchSpace

	frames  *frameRange // set if the source is frames
	started sync.Once   // by StartAt, or else by the first read
	skipped *skippedFrames

	// reading is held while the source moves. Bytes already spilled are served without it.
	reading  sync.Mutex
	source   io.ReadCloser
	position int64
	size     int64 // -1 until known
	err      error // what stopped the source for good

	mu      sync.RWMutex
	spill   Scratch
	spans   []span // in order of offset
	spilled int64
}

// span says that the stream's bytes [start, end) are in the spill, from offset at on.
type span struct{ start, end, at int64 }

// NewStream returns a Stream of size bytes, or -1 if that is unknown. It calls open at the first
// read, and closes the source as soon as it ends. A source of another length than size is an error.
func NewStream(open func() (io.ReadCloser, error), size int64, scratch ScratchSpace) *Stream {
	return &Stream{open: open, size: size, space: scratch}
}

// ReadAt reads at any offset, and spills all that it takes from the source.
func (s *Stream) ReadAt(p []byte, offset int64) (int, error) { return s.read(p, offset, true) }

// ReadOnceAt is ReadAt for bytes that nobody reads again, so it need not spill them. It still spills the bytes that it
// skips.
func (s *Stream) ReadOnceAt(p []byte, offset int64) (int, error) { return s.read(p, offset, false) }

// Size returns the length. If that is unknown, it spills the rest of the source to find out.
func (s *Stream) Size() (int64, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	if s.size < 0 {
		err := s.advance(math.MaxInt64, true)
		if s.size < 0 {
			return 0, err
		}
	}
	return s.size, nil
}

// SkipTo implements Skipper.
func (s *Stream) SkipTo(offset int64) (int64, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	err := s.advance(offset, false)
	if err == io.EOF {
		err = nil
	}
	return s.position, err
}

// Ended implements Skipper.
func (s *Stream) Ended() (int64, bool) {
	s.reading.Lock()
	defer s.reading.Unlock()
	return s.position, s.err == io.EOF
}

// Close closes the source and frees the spill.
func (s *Stream) Close() error {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.stop(fs.ErrClosed)
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.skipped != nil {
		err = s.skipped.stream.Close()
	}
	if s.spill != nil {
		err = cmp.Or(s.spill.Close(), err)
	}
	s.spill, s.spans = nil, nil
	return err
}

func (s *Stream) read(p []byte, offset int64, keep bool) (int, error) {
	if offset < 0 {
		return 0, errNegativeOffset
	}
	s.started.Do(func() {})
	if skipped := s.skipped; skipped != nil && offset < skipped.end {
		n, err := skipped.stream.read(p[:min(int64(len(p)), skipped.end-offset)], offset, keep)
		if err != nil || n == len(p) {
			return n, err
		}
		rest, err := s.read(p[n:], skipped.end, keep)
		return n + rest, err
	}
	done, err := s.readSpilled(p, offset)
	if err != nil || done == len(p) {
		return done, err
	}

	s.reading.Lock()
	defer s.reading.Unlock()
	n, err := s.readSpilled(p[done:], offset+int64(done)) // the source may have moved meanwhile
	done += n
	if err != nil || done == len(p) {
		return done, err
	}
	p, offset = p[done:], offset+int64(done)
	switch {
	case s.err != nil && s.err != io.EOF:
		return done, s.err
	case s.size >= 0 && offset >= s.size:
		return done, io.EOF
	case offset < s.position:
		return done, fmt.Errorf("byte %d of the stream has gone by and was not kept", offset)
	}
	// A read that is left out of the spill splits it into one more span. To bound their number, short reads after a skip
	// are spilled anyway: the more spans there are, the longer a read must be to be left out.
	keep = keep || offset > s.position && len(p) < len(s.spans)<<10
	if err := s.advance(offset, true); err != nil {
		return done, err
	}
	n, err = s.pull(p, keep)
	return done + n, err
}

// readSpilled fills as much of the start of p as the spill holds.
func (s *Stream) readSpilled(p []byte, offset int64) (int, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	i := sort.Search(len(s.spans), func(i int) bool { return s.spans[i].end > offset })
	if i == len(s.spans) || s.spans[i].start > offset {
		return 0, nil
	}
	span := s.spans[i]
	return s.spill.ReadAt(p[:min(int64(len(p)), span.end-offset)], span.at+offset-span.start)
}

type skipBuffer [256 << 10]byte

var skipBuffers = sync.Pool{New: func() any { return new(skipBuffer) }}

func (s *Stream) advance(offset int64, keep bool) error {
	if s.position >= offset {
		return nil
	}
	buffer := skipBuffers.Get().(*skipBuffer)
	defer skipBuffers.Put(buffer)
	for s.position < offset {
		if _, err := s.pull(buffer[:min(int64(len(buffer)), offset-s.position)], keep); err != nil {
			return err
		}
	}
	return nil
}

// pull fills p with the source's next bytes. It returns io.EOF if the stream properly ends first.
func (s *Stream) pull(p []byte, keep bool) (int, error) {
	if s.source == nil && s.err == nil {
		source, err := s.open()
		if err != nil {
			s.stop(err)
		} else {
			s.source = source
		}
	}
	if s.err != nil {
		return 0, s.err
	}
	wanted := len(p)
	if s.size >= 0 {
		p = p[:min(int64(len(p)), s.size-s.position)]
	}
	n, err := fill(s.source, p)
	start := s.position
	s.position += int64(n)
	if err == nil && s.position == s.size {
		err = s.expectEnd()
	}
	if keep && n > 0 && (err == nil || err == io.EOF) { // bytes that came with an error are suspect
		err = cmp.Or(s.keep(p[:n], start), err)
	}
	if err == nil {
		return n, nil
	}
	s.stop(s.explain(err))
	if s.err == io.EOF {
		s.size = s.position
		if n == wanted {
			return n, nil
		}
	} else if n == wanted {
		n = 0 // callers may ignore an error that comes with a full buffer, as io.ReadFull does
	}
	return n, s.err
}

// fill is io.ReadFull, except that it tells the source's own errors from its end.
func fill(source io.Reader, p []byte) (done int, err error) {
	for done < len(p) && err == nil {
		var n int
		n, err = source.Read(p[done:])
		done += n
	}
	return done, err
}

// expectEnd reads past the last byte, which is when a decompressor compares its checksum.
func (s *Stream) expectEnd() error {
	n, err := fill(s.source, make([]byte, 1))
	if n > 0 {
		return fmt.Errorf("the data is longer than the %d bytes declared", s.size)
	}
	return err
}

func (s *Stream) explain(err error) error {
	switch {
	case s.position < s.size && (err == io.EOF || err == io.ErrUnexpectedEOF):
		return fmt.Errorf("cut short after %d of %d bytes: %w", s.position, s.size, io.ErrUnexpectedEOF)
	case err == io.ErrUnexpectedEOF:
		return fmt.Errorf("cut short after %d bytes: %w", s.position, err)
	}
	return err
}

// keep spills p, the bytes from start on.
func (s *Stream) keep(p []byte, start int64) error {
	s.mu.Lock()
	if s.spill == nil {
		s.spill = s.space.NewScratch()
	}
	s.mu.Unlock()
	if _, err := s.spill.WriteAt(p, s.spilled); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.spans) == 0 || s.spans[len(s.spans)-1].end != start {
		s.spans = append(s.spans, span{start, start, s.spilled})
	}
	s.spans[len(s.spans)-1].end += int64(len(p))
	s.spilled += int64(len(p))
	return nil
}

func (s *Stream) stop(err error) {
	s.err = err
	if s.source != nil {
		_ = s.source.Close() // any fault in the data has shown in a read
		s.source = nil
	}
}

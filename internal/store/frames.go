package store

import (
	"io"
	"runtime"
	"sync"
)

// Frames is a list of frames. A frame is bytes that are encoded separately from the rest, such as one batch of an Arrow
// column, one chunk of a Zarr array, or a whole zip member. NewFrameStream reads frames in order, and NewFrameCache in any
// order. The methods may be called from many goroutines.
type Frames interface {
	Len() int
	// Frame gives a frame's codec, which is nil if Open needs no decoder, and its decoded length in bytes.
	Frame(i int) (codec Codec, length int64)
	// Open reads a frame from its start, with a decoder of its codec. It may be called twice for one frame.
	Open(i int, decoder Decoder) (io.Reader, error)
}

// FramePrefetcher is Frames for which each Open waits for a round trip.
type FramePrefetcher interface {
	// PrefetchFrame starts to fetch a frame, and does not wait.
	PrefetchFrame(i int)
}

// NewFrameStream returns a Stream of the decoded frames, laid end to end. Its decoders come from the pool.
func NewFrameStream(frames Frames, pool *Pool, scratch ScratchSpace) *Stream {
	var size int64
	for i := range frames.Len() {
		_, length := frames.Frame(i)
		size += length
	}
	source := &frameRange{frames: frames, end: frames.Len(), pool: pool, space: scratch}
	stream := NewStream(source.open, size, scratch)
	stream.frames = source
	return stream
}

// frameRange is the frames [first, end), as the source of a Stream.
type frameRange struct {
	frames     Frames
	first, end int
	pool       *Pool
	space      ScratchSpace
}

func (f *frameRange) open() (io.ReadCloser, error) {
	processors := runtime.GOMAXPROCS(0)
	r := &frameReader{frameRange: *f, index: f.first, depth: processors, maxDepth: processors}
	r.borrower.evict = r.evict
	return r, nil
}

// StartAt tells a Stream of frames that reading will begin at offset, so that it need not decode the earlier frames. Those
// frames can still be read. StartAt has no effect on other streams, or after its first call or the first read.
func (s *Stream) StartAt(offset int64) {
	if s.frames != nil {
		s.started.Do(func() { s.skipFrames(offset) })
	}
}

// skipFrames passes over the frames that end at or before offset.
func (s *Stream) skipFrames(offset int64) {
	s.reading.Lock()
	defer s.reading.Unlock()
	skipped := *s.frames
	for ; s.frames.first < s.frames.end; s.frames.first++ {
		_, length := s.frames.frames.Frame(s.frames.first)
		if s.position+length > offset {
			break
		}
		s.position += length
	}
	if s.position > 0 {
		skipped.end = s.frames.first
		s.skipped = &skippedFrames{NewStream(skipped.open, s.position, s.space), s.position}
	}
}

// skippedFrames is the bytes [0, end) of a Stream that has started later. They are decoded only if they are read after all.
type skippedFrames struct {
	stream *Stream
	end    int64
}

// frameReader reads frames in order. Between two reads, the pool may evict it.
// The current frame may then have to be decoded from its start again.
// If so, the rest of it goes to scratch space, so that this happens at most once for each frame.
type frameReader struct {
	frameRange
	borrower borrower

	mu      sync.Mutex
	index   int       // of the current frame
	done    int64     // how much of it has been read
	current io.Reader // the rest of it; nil if it is not open
	lease   lease     // the decoder or buffer behind current
	spill   Scratch   // behind current, in place of those
	evicted bool      // during the current frame
	resumed bool      // a read has come after an eviction
	err     error

	ahead           []*aheadFrame // those that follow the current frame
	depth, maxDepth int           // how many of them there may be
}

func (r *frameReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pool.markBusy(&r.borrower)
	for n == 0 && r.err == nil && len(p) > 0 {
		n, r.err = r.readFrame(p)
	}
	if r.lease.pool != nil || len(r.ahead) > 0 {
		r.pool.markIdle(&r.borrower)
	}
	return n, r.err
}

// readFrame reads from the current frame, and moves to the next at its end.
func (r *frameReader) readFrame(p []byte) (int, error) {
	if r.index == r.end {
		return 0, io.EOF
	}
	if r.current == nil {
		if err := r.openFrame(); err != nil {
			return 0, err
		}
	}
	n, err := r.current.Read(p)
	r.done += int64(n)
	if err != io.EOF {
		return n, err
	}
	r.closeFrame()
	r.index++
	r.done = 0
	if !r.evicted {
		r.depth = min(r.depth+1, r.maxDepth)
	}
	r.evicted = false
	return n, nil
}

func (r *frameReader) openFrame() (err error) {
	if len(r.ahead) > 0 {
		return r.takeAhead()
	}
	// The reader holds nothing now, so it may wait.
	codec, _ := r.frames.Frame(r.index)
	r.lease = r.pool.get(codec)
	r.readAhead()
	r.current, err = openWith(r.frames, r.index, &r.lease)
	if err != nil || r.done == 0 {
		return err
	}
	r.resumed = true
	if _, err := io.CopyN(io.Discard, r.current, r.done); err != nil {
		return err
	}
	return r.spillFrame()
}

func openWith(frames Frames, i int, borrowed *lease) (io.Reader, error) {
	decoder, err := borrowed.open()
	if err != nil {
		return nil, err
	}
	return frames.Open(i, decoder)
}

func (r *frameReader) closeFrame() {
	r.lease.put()
	if r.spill != nil {
		_ = r.spill.Close() // it holds nothing that is still wanted
	}
	r.current, r.spill = nil, nil
}

// left is how much of the current frame has not been read.
func (r *frameReader) left() int64 {
	_, length := r.frames.Frame(r.index)
	return length - r.done
}

// spillFrame moves the rest of the current frame to scratch space.
func (r *frameReader) spillFrame() error {
	spill := r.space.NewScratch()
	// Asking for one byte more makes the decoder compare its checksum, and lets the Stream see a frame that is too long.
	n, err := copyToScratch(spill, 0, r.current, r.left()+1)
	r.closeFrame()
	r.current, r.spill = io.NewSectionReader(spill, 0, n), spill
	return err
}

// copyToScratch copies up to limit bytes of a source.
func copyToScratch(to Scratch, offset int64, source io.Reader, limit int64) (int64, error) {
	buffer := skipBuffers.Get().(*skipBuffer)
	defer skipBuffers.Put(buffer)
	return io.CopyBuffer(io.NewOffsetWriter(to, offset), io.LimitReader(source, limit), buffer[:])
}

// evict gives the reader's memory back. The rest of the current frame may never be read, so at the first eviction it goes
// to scratch space only if that is cheaper than decoding the frame again.
func (r *frameReader) evict() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pool.markBusy(&r.borrower) // a read may have come since the pool chose it
	r.dropAhead()
	switch {
	case r.lease.pool == nil:
	case r.err == nil && (r.resumed || r.left() <= r.done):
		r.err = r.spillFrame()
	default:
		r.closeFrame()
	}
}

func (r *frameReader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pool.markBusy(&r.borrower)
	r.dropAhead()
	r.closeFrame()
	return nil
}

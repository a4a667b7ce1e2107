package store

import (
	"container/list"
	"io"
	"runtime"
	"sync"
)

// Frames is data in pieces that each inflate on their own, such as the batches of an Arrow column.
// A zip member is one frame. Its methods may be called from many goroutines.
type Frames interface {
	Len() int
	// Frame describes a frame. The codec is nil if Open needs no decoder.
	Frame(i int) (codec Codec, length int64)
	// Open reads a frame from its start, with a decoder of its codec. It may be called twice for one frame.
	Open(i int, decoder Decoder) (io.Reader, error)
}

// NewFrameStream returns a Stream of the size bytes that frames inflate to, whose decoders come from the pool.
func NewFrameStream(frames Frames, size int64, pool *Pool, scratch ScratchSpace) *Stream {
	open := func() (io.ReadCloser, error) {
		most := runtime.GOMAXPROCS(0)
		return &frameReader{frames: frames, pool: pool, space: scratch, depth: most, mostDepth: most}, nil
	}
	return NewStream(open, size, scratch)
}

// frameReader reads frames in order. Between two reads, the pool may evict it.
// After a first eviction, a frame may be inflated from its start again. Its rest then goes to scratch space, so that happens only once.
type frameReader struct {
	frames Frames
	pool   *Pool
	space  ScratchSpace
	place  *list.Element // in pool.idle; guarded by pool.mu

	mu      sync.Mutex
	index   int       // of the current frame
	done    int64     // how much of it has been read
	current io.Reader // the rest of it; nil if it is not open
	held    lease     // the decoder or buffer behind current
	spill   Scratch   // behind current, in place of those
	evicted bool      // during the current frame
	resumed bool      // a read has come after an eviction
	err     error

	ahead            []*aheadFrame // those that follow the current frame
	depth, mostDepth int           // how many of them there may be
}

func (r *frameReader) Read(p []byte) (n int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pool.markBusy(r)
	for n == 0 && r.err == nil && len(p) > 0 {
		n, r.err = r.readFrame(p)
	}
	if r.held.pool != nil || len(r.ahead) > 0 {
		r.pool.markIdle(r)
	}
	return n, r.err
}

// readFrame reads from the current frame, and moves to the next at its end.
func (r *frameReader) readFrame(p []byte) (int, error) {
	if r.index == r.frames.Len() {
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
		r.depth = min(r.depth+1, r.mostDepth)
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
	r.held = r.pool.get(codec)
	r.readAhead()
	r.current, err = openWith(r.frames, r.index, &r.held)
	if err != nil || r.done == 0 {
		return err
	}
	r.resumed = true
	if _, err := io.CopyN(io.Discard, r.current, r.done); err != nil {
		return err
	}
	return r.spillFrame()
}

func openWith(frames Frames, i int, held *lease) (io.Reader, error) {
	decoder, err := held.open()
	if err != nil {
		return nil, err
	}
	return frames.Open(i, decoder)
}

func (r *frameReader) closeFrame() {
	r.held.put()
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
	buffer := skipBuffers.Get().(*skipBuffer)
	defer skipBuffers.Put(buffer)
	spill := r.space.NewScratch()
	// One byte more reaches the checksum, and lets the Stream see a frame that is too long.
	n, err := io.CopyBuffer(io.NewOffsetWriter(spill, 0), io.LimitReader(r.current, r.left()+1), buffer[:])
	r.closeFrame()
	r.current, r.spill = io.NewSectionReader(spill, 0, n), spill
	return err
}

// evict gives the reader's memory back. The rest of the frame may never be read, so at the first
// eviction it is kept only if that is cheaper than starting again.
func (r *frameReader) evict() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pool.markBusy(r) // a read may have come since the pool chose it
	r.dropAhead()
	switch {
	case r.held.pool == nil:
	case r.err == nil && (r.resumed || r.left() <= r.done):
		r.err = r.spillFrame()
	default:
		r.closeFrame()
	}
}

func (r *frameReader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pool.markBusy(r)
	r.dropAhead()
	r.closeFrame()
	return nil
}

package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
)

// FrameCache gives random access to frames, and decodes only those that are asked for.
//
// A decoded frame stays in the Pool until its memory is needed. It is then dropped if all of it has been read,
// and otherwise moved to scratch space. So reading each byte once, in any order, decodes each frame once.
// Its methods may be called from many goroutines, which decode different frames in parallel.
type FrameCache struct {
	frames Frames
	stride int64
	pool   *Pool
	spill  Scratch

	mu      sync.Mutex
	decoded map[int]*cachedFrame // those in the pool, or being decoded
	spilled map[int]uint64       // a bit for each frame in scratch space, in words of 64
	closed  bool
}

// cachedFrame is one stay of a frame in the pool. A frame that is decoded again gets a new one.
type cachedFrame struct {
	borrower
	index  int
	unread atomic.Int64 // bytes

	mu     sync.RWMutex // held for writing while the frame is decoded or evicted
	buffer lease
	data   []byte // nil once the frame has left the pool
	err    error
}

// FrameRead describes one read of a FrameCache.
type FrameRead struct {
	Index int
	// Bytes is how much of the frame this read takes, and Total how much there is to take, without any padding.
	Bytes, Total int64
}

// NewFrameCache returns a cache of frames, none of which is longer than stride bytes.
// Their Open method must not use the pool, because the cache holds some of it during the call.
func NewFrameCache(frames Frames, stride int64, pool *Pool, scratch ScratchSpace) *FrameCache {
	return &FrameCache{
		frames: frames, stride: stride, pool: pool, spill: scratch.NewScratch(),
		decoded: map[int]*cachedFrame{}, spilled: map[int]uint64{},
	}
}

// Capacity is how many bytes of decoded frames the cache can expect to keep in memory.
func (c *FrameCache) Capacity() int64 { return c.pool.size() / 2 }

// Spill is the scratch space that holds the frames for which Read reports spilled. Frame i starts at i*stride.
func (c *FrameCache) Spill() io.ReaderAt { return c.spill }

// Read calls use with a decoded frame, which is read-only and valid only during the call.
// If the frame is in scratch space, it reports spilled instead, and the caller reads it from Spill.
func (c *FrameCache) Read(read FrameRead, use func(decoded []byte)) (spilled bool, err error) {
	for {
		frame, isNew, err := c.find(read)
		if frame == nil {
			return err == nil, err
		}
		if isNew {
			return c.readNew(frame, read, use)
		}
		frame.mu.RLock()
		data, err := frame.data, frame.err
		if data != nil {
			use(data)
			c.noteRead(frame, read)
		}
		frame.mu.RUnlock()
		if data != nil || err != nil {
			return false, err
		}
	}
}

// find gives nil for a frame in scratch space. A new frame is locked, for the caller to decode.
func (c *FrameCache) find(read FrameRead) (frame *cachedFrame, isNew bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return nil, false, fs.ErrClosed
	case c.spilled[read.Index/64]>>(read.Index%64)&1 != 0:
		return nil, false, nil
	case c.decoded[read.Index] != nil:
		return c.decoded[read.Index], false, nil
	}
	added := &cachedFrame{index: read.Index}
	added.evict = func() { c.evict(added) }
	added.unread.Store(read.Total)
	added.mu.Lock()
	c.decoded[read.Index] = added
	return added, true, nil
}

// readNew uses the frame before it offers it for eviction, so that decoding is never in vain.
func (c *FrameCache) readNew(frame *cachedFrame, read FrameRead, use func([]byte)) (spilled bool, err error) {
	defer frame.mu.Unlock()
	if _, length := c.frames.Frame(frame.index); length > c.Capacity() {
		frame.err = c.DecodeTo(frame.index, c.spill, int64(frame.index)*c.stride)
		if frame.err == nil {
			c.forget(frame, true)
		}
		return frame.err == nil, frame.err
	}
	frame.err = c.decodeToPool(frame)
	if frame.err != nil {
		frame.buffer.put()
		return false, frame.err
	}
	use(frame.data)
	c.pool.markIdle(&frame.borrower)
	c.noteRead(frame, read)
	return false, nil
}

func (c *FrameCache) noteRead(frame *cachedFrame, read FrameRead) {
	finished := frame.unread.Add(-read.Bytes) <= 0
	c.pool.reorder(&frame.borrower, finished)
}

func (c *FrameCache) decodeToPool(frame *cachedFrame) error {
	codec, length := c.frames.Frame(frame.index)
	decoder, buffer := c.pool.getWithBuffer(codec, bufferFor(length))
	defer decoder.put()
	frame.buffer = buffer
	filled, err := decodeInto(&frame.buffer, c.frames, frame.index, &decoder)
	if err != nil {
		return err
	}
	if err := checkLength(frame.index, filled.Size(), length); err != nil {
		return err
	}
	frame.data = filled.data[:length]
	return nil
}

// Decode decodes a frame into the start of p, for a caller that keeps it by itself.
func (c *FrameCache) Decode(index int, p []byte) error {
	return c.decode(index, func(source io.Reader, length int64) (int64, error) {
		n, err := fill(source, p[:length])
		if errors.Is(err, io.EOF) {
			err = nil // the length is checked later
		}
		return int64(n), err
	})
}

// DecodeTo is Decode for a frame that is too large for memory.
func (c *FrameCache) DecodeTo(index int, to Scratch, offset int64) error {
	return c.decode(index, func(source io.Reader, length int64) (int64, error) { return copyToScratch(to, offset, source, length) })
}

// Prefetch says that a frame will soon be decoded.
func (c *FrameCache) Prefetch(index int) {
	if remote, ok := c.frames.(FramePrefetcher); ok {
		remote.PrefetchFrame(index)
	}
}

// decode opens a frame, has read take up to its length, and checks that it ends there.
func (c *FrameCache) decode(index int, read func(source io.Reader, length int64) (int64, error)) error {
	codec, length := c.frames.Frame(index)
	return c.pool.Decode(codec, func(decoder Decoder) error {
		source, err := c.frames.Open(index, decoder)
		if err != nil {
			return err
		}
		n, err := read(source, length)
		if err != nil {
			return err
		}
		// Reading past the end is what makes a decoder compare its checksum.
		extra, err := fill(source, make([]byte, 1))
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		return checkLength(index, n+int64(extra), length)
	})
}

func checkLength(index int, got, declared int64) error {
	switch {
	case got < declared:
		return fmt.Errorf("chunk %d is cut short after %d of %d bytes", index, got, declared)
	case got > declared:
		return fmt.Errorf("chunk %d is longer than the %d bytes declared", index, declared)
	}
	return nil
}

// evict gives a frame's memory back to the pool.
func (c *FrameCache) evict(frame *cachedFrame) {
	frame.mu.Lock()
	defer frame.mu.Unlock()
	if frame.data == nil {
		return
	}
	stillWanted := frame.unread.Load() > 0
	if stillWanted {
		_, frame.err = c.spill.WriteAt(frame.data, int64(frame.index)*c.stride)
	}
	if frame.err == nil {
		c.forget(frame, stillWanted)
	}
	frame.data = nil
	frame.buffer.put()
}

func (c *FrameCache) forget(frame *cachedFrame, spilled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.decoded, frame.index)
	if spilled {
		c.spilled[frame.index/64] |= 1 << (frame.index % 64)
	}
}

// Close gives back the cache's memory and scratch space.
func (c *FrameCache) Close() error {
	c.mu.Lock()
	decoded := c.decoded
	c.decoded = nil
	c.closed = true
	c.mu.Unlock()
	for _, frame := range decoded {
		frame.unread.Store(0)
		c.evict(frame)
		c.pool.markBusy(&frame.borrower)
	}
	return c.spill.Close()
}

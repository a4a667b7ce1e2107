package store

import (
	"io"
	"runtime"
	"slices"
)

// FrameFile gives random access to frames that are laid end to end. Unlike a Stream, it decodes a frame again if that is
// read again, and so suits small frames that are quick to decode. Its methods may be called from many goroutines.
//
// For a frame without a codec, Frames.Open must give an io.ReaderAt. Such a frame is read where it lies.
type FrameFile struct {
	cache *FrameCache
	ends  []int64
}

// NewFrameFile decodes nothing yet. See NewFrameCache for what the frames must not do.
func NewFrameFile(frames Frames, pool *Pool, scratch ScratchSpace) *FrameFile {
	ends := make([]int64, frames.Len())
	var size, longest int64
	for i := range ends {
		_, length := frames.Frame(i)
		size += length
		longest = max(longest, length)
		ends[i] = size
	}
	return &FrameFile{NewFrameCache(frames, longest, pool, scratch), ends}
}

// ReadAt reads across the frames.
func (f *FrameFile) ReadAt(p []byte, offset int64) (done int, err error) {
	if offset < 0 {
		return 0, errNegativeOffset
	}
	for index, _ := slices.BinarySearch(f.ends, offset+1); done < len(p); index++ {
		if index == len(f.ends) {
			return done, io.EOF
		}
		left := f.ends[index] - offset - int64(done)
		part := p[done:][:min(left, int64(len(p)-done))]
		if err := f.readFrame(index, part, left); err != nil {
			return done, err
		}
		done += len(part)
	}
	return done, nil
}

// readFrame fills p from the place in a frame that lies left bytes before its end.
func (f *FrameFile) readFrame(index int, p []byte, left int64) error {
	codec, length := f.cache.frames.Frame(index)
	start := length - left
	if codec == nil {
		stored, err := f.cache.frames.Open(index, nil)
		if err != nil {
			return err
		}
		return readAll(stored.(io.ReaderAt), p, start)
	}
	f.decodeWhileWaiting(index)
	read := FrameRead{Index: index, Bytes: int64(len(p)), Total: length}
	spilled, err := f.cache.Read(read, func(decoded []byte) { copy(p, decoded[start:]) })
	if spilled {
		return readAll(f.cache.spill, p, int64(index)*f.cache.stride+start)
	}
	return err
}

func readAll(from io.ReaderAt, p []byte, offset int64) error {
	if n, err := from.ReadAt(p, offset); n < len(p) {
		return err
	}
	return nil
}

// decodeWhileWaiting decodes a later frame if another goroutine is decoding this one. Workers that read in order
// all want the same frame, and only one of them would be busy otherwise.
func (f *FrameFile) decodeWhileWaiting(index int) {
	if !f.cache.isDecoding(index) {
		return
	}
	ahead := min(int64(runtime.GOMAXPROCS(0)), f.cache.Capacity()/f.cache.stride/2)
	for next := index + 1; next <= index+int(ahead) && next < len(f.ends); next++ {
		codec, length := f.cache.frames.Frame(next)
		if codec == nil {
			continue
		}
		read := FrameRead{Index: next, Total: length}
		if frame, isNew, _ := f.cache.find(read); isNew {
			_, _ = f.cache.readNew(frame, read, func([]byte) {}) // the frame keeps its error for whoever reads it
			return
		}
	}
}

func (c *FrameCache) isDecoding(index int) bool {
	c.mu.Lock()
	frame := c.decoded[index]
	c.mu.Unlock()
	if frame == nil {
		return false
	}
	ready := frame.mu.TryRLock()
	if ready {
		frame.mu.RUnlock()
	}
	return !ready
}

// Close gives back the memory and scratch space.
func (f *FrameFile) Close() error { return f.cache.Close() }

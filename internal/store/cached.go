package store

import (
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// CachedFile is an input that is ordinarily read through the operating system's page cache.
type CachedFile interface {
	DirectReader
	Size() (int64, error)
	// ReadRuns fills p with runs of the given length, which start at offset and every stride bytes after it.
	ReadRuns(p []byte, run int, offset, stride int64) error
	// InCache reports whether the byte at an offset is in the page cache, or true if the system cannot tell. Asking brings
	// that byte into the cache.
	InCache(offset int64) bool
}

// RunReader is an input that reads many runs faster in one call than in one call each.
type RunReader interface {
	// ReadRunsAt fills p with runs of equal length, one from each offset.
	ReadRunsAt(p []byte, offsets []int64) error
}

// CacheBytes estimates how large the page cache can grow: the memory that programs are not using, up to the container's
// limit.
var CacheBytes = sync.OnceValue(func() int64 {
	smallestLimit := uint64(math.MaxInt64)
	for _, limit := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if bytes, err := limit(); err == nil && bytes > 0 {
			smallestLimit = min(smallestLimit, bytes)
		}
	}
	if available, err := availableBytes(); err == nil {
		return min(int64(smallestLimit), available)
	}
	return int64(smallestLimit)
})

// ReadRuns implements CachedFile. It takes the file's mutexes once for all the runs, because locking costs as much as
// reading a short run.
func (f *fileInput) ReadRuns(p []byte, run int, offset, stride int64) error {
	if offset+int64(len(p)/run-1)*stride+int64(run) > f.state.size {
		return io.EOF
	}
	return f.readRuns(p, run, func(i int) int64 { return offset + int64(i)*stride })
}

// ReadRunsAt implements RunReader.
func (f *fileInput) ReadRunsAt(p []byte, offsets []int64) error {
	run := len(p) / len(offsets)
	if slices.Max(offsets)+int64(run) > f.state.size {
		return io.EOF
	}
	return f.readRuns(p, run, func(i int) int64 { return offsets[i] })
}

func (f *fileInput) readRuns(p []byte, run int, offsetOf func(i int) int64) error {
	return f.local.try("read", f.path, func() error {
		return f.handle.use(func(file *os.File) error { return readRuns(file, p, run, offsetOf) })
	})
}

func (f *fileInput) InCache(offset int64) bool {
	cached := true
	// If the file cannot be reopened, the next read reports that.
	_ = f.handle.use(func(file *os.File) error {
		cached = isCached(file, offset)
		return nil
	})
	return cached
}

func readRun(file *os.File, p []byte, offset int64) error {
	_, err := file.ReadAt(p, offset)
	if err == io.EOF {
		return ErrChanged
	}
	return err
}

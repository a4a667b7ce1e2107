package store

import (
	"io"
	"math"
	"os"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// CachedFile is an input that is read through the operating system's page cache.
type CachedFile interface {
	// ReadRuns fills p with runs of the given length, which start at offset and every stride bytes after it.
	ReadRuns(p []byte, run int, offset, stride int64) error
	// InCache reports whether a range is in the page cache, judging by a few samples. It returns true if the system
	// cannot tell.
	InCache(offset, length int64) bool
	// Prefetch asks the system to start reading a range.
	Prefetch(offset, length int64)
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
	return f.local.try("read", f.path, func() error {
		return f.handle.use(func(file *os.File) error { return readRuns(file, p, run, offset, stride) })
	})
}

func (f *fileInput) InCache(offset, length int64) bool {
	const samples = 16
	cached := true
	// If the file cannot be reopened, the next read reports that.
	_ = f.handle.use(func(file *os.File) error {
		for i := int64(0); i < samples && cached; i++ {
			cached = isCached(file, offset+(length-1)*(i+1)/samples)
		}
		return nil
	})
	return cached
}

func (f *fileInput) Prefetch(offset, length int64) {
	_ = f.handle.use(func(file *os.File) error { return prefetch(file, offset, length) }) // only a hint
}

func readRun(file *os.File, p []byte, offset int64) error {
	_, err := file.ReadAt(p, offset)
	if err == io.EOF {
		return ErrChanged
	}
	return err
}

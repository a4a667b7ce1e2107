package store

import (
	"io"
	"math"
	"os"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// CachedFile is an input that the system's page cache stands in front of.
type CachedFile interface {
	// ReadRuns fills p with runs of the given length, which start at offset and every stride bytes after it.
	ReadRuns(p []byte, run int, offset, stride int64) error
	// InCache reports whether a sample of a range is in memory. Where the system cannot tell, it says yes.
	InCache(offset, length int64) bool
	// Prefetch asks the system to start reading a range.
	Prefetch(offset, length int64)
}

// CacheBytes is the most that the page cache can hold: what other programs leave of the machine's memory,
// within the container's limit.
var CacheBytes = sync.OnceValue(func() int64 {
	most := uint64(math.MaxInt64)
	for _, limit := range []memlimit.Provider{memlimit.FromCgroup, memlimit.FromSystem} {
		if bytes, err := limit(); err == nil && bytes > 0 {
			most = min(most, bytes)
		}
	}
	if available, err := availableBytes(); err == nil {
		return min(int64(most), available)
	}
	return int64(most)
})

// ReadRuns takes the file's locks once for all the runs; for short ones they cost as much as the read.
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
	// A file that cannot be opened again fails at the next read.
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

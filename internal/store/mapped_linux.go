package store

import (
	"os"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxMappings limits the files that are mapped at once; further ones are read. Linux allows a process 65,530 mappings
// by default, the Go runtime dies if it cannot get one, and a join keeps all its inputs open.
const maxMappings = 16 << 10

var mappings atomic.Int64

func (f *fileInput) mapIfHuge() {
	if mappings.Load() >= maxMappings {
		return
	}
	if os.Getpagesize() != 4096 { // with larger pages, huge pages are far larger than HugePage
		return
	}
	if limit := (unix.Rlimit{}); unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur != unix.RLIM_INFINITY {
		return // the mapping could take address space that the run needs
	}
	// A file that cannot be mapped is read.
	_ = f.handle.use(func(file *os.File) error {
		return control(file, func(fd int) (err error) {
			f.mapping, err = unix.Mmap(fd, 0, int(f.state.size), unix.PROT_READ, unix.MAP_SHARED)
			return err
		})
	})
	if f.mapping == nil {
		return
	}
	mappings.Add(1)
	if !f.mostlyHuge() {
		f.unmap()
	}
}

func (f *fileInput) mostlyHuge() bool {
	const samples, maxSmall = 8, 2
	runtime.LockOSThread() // the faults are counted by thread
	defer runtime.UnlockOSThread()
	small := 0
	for i := 0; i < samples && small <= maxSmall; i++ {
		page := f.mapping[(len(f.mapping)/HugePage*(2*i+1)/(2*samples))*HugePage:][:HugePage]
		if !loadsAtOnce(page) {
			small++
		}
		f.Unload(page)
	}
	return small <= maxSmall
}

// loadsAtOnce reports whether a single page fault maps both ends of a range, which means that it is one huge page.
func loadsAtOnce(pages []byte) bool {
	var before, after unix.Rusage
	return unix.Getrusage(unix.RUSAGE_THREAD, &before) == nil &&
		unix.Madvise(pages[:1], unix.MADV_POPULATE_READ) == nil &&
		unix.Madvise(pages[len(pages)-4096:], unix.MADV_POPULATE_READ) == nil &&
		unix.Getrusage(unix.RUSAGE_THREAD, &after) == nil &&
		after.Minflt-before.Minflt == 1
}

func (f *fileInput) Unload(pages []byte) { _ = unix.Madvise(pages, unix.MADV_DONTNEED) } // cannot fail on a mapping

func (f *fileInput) unmap() {
	if f.mapping != nil {
		_ = unix.Munmap(f.mapping) // as above
		f.mapping = nil
		mappings.Add(-1)
	}
}

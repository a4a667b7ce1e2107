package store

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// fileClock is the clock from which Linux takes timestamps. It is up to a tick behind time.Now.
func fileClock() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // every kernel has this clock
	return time.Unix(now.Unix())
}

// protectMappings reports whether a later write through a memory mapping will move the file's timestamps.
// Flushing a page makes the next write to it fault, which does that. It is dear for a file that was just
// written, so it is left out where nobody has the file open for writing. Linux grants a read lease only then.
func protectMappings(file *os.File) bool {
	protected := true
	_ = control(file, func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
		switch {
		case err == nil:
			_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
		case err != unix.EAGAIN:
			// Only the owner may ask. This flush costs nothing if no page is dirty.
			err = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE|unix.SYNC_FILE_RANGE_WRITE)
		case isInMemory(fd):
			protected = false
		default:
			protected = unix.Fdatasync(fd) == nil
		}
		return err
	})
	return protected
}

// isInMemory reports a file system whose pages are never flushed.
func isInMemory(fd int) bool {
	var st unix.Statfs_t
	if unix.Fstatfs(fd, &st) != nil {
		return false
	}
	kind := uint32(st.Type)
	return kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC || kind == unix.HUGETLBFS_MAGIC
}

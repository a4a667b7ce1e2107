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

// protectMappings tries to make any later write through a memory mapping change the file's timestamps, and reports
// whether it succeeded. It does so by flushing the file: the next write to a clean page faults, which updates the
// timestamps.
//
// A flush is slow for a file that was just written, so it is skipped if nobody has the file open for writing. The test
// for that is to ask for a read lease, which Linux grants only in that case.
func protectMappings(file *os.File) bool {
	protected := true
	_ = control(file, func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
		switch {
		case err == nil:
			_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
		case err != unix.EAGAIN:
			// Only the file's owner may take a lease, so flush anyway. This kind of flush costs nothing if no page is
			// dirty.
			err = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE|unix.SYNC_FILE_RANGE_WRITE)
		case isInMemory(file):
			protected = false
		default:
			protected = unix.Fdatasync(fd) == nil
		}
		return err
	})
	return protected
}

// isInMemory reports whether the file is on a file system such as tmpfs, whose pages are never flushed.
func isInMemory(file *os.File) bool {
	kind := uint32(fileSystemOf(file).Type)
	return kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC || kind == unix.HUGETLBFS_MAGIC
}

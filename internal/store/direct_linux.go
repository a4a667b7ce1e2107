package store

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// diskOf allows direct I/O only on local file systems that gain from it. Others accept O_DIRECT too, but then copy the
// bytes anyway (tmpfs), stop compressing them (btrfs), or wait for a server on each request (NFS, FUSE).
func diskOf(file *os.File) Disk {
	switch uint32(fileSystemOf(file).Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		state, _ := stateOfFile(file) // after an error the device is 0
		return Disk(state.device)
	}
	return 0
}

func freeBytes(file *os.File) int64 {
	st := fileSystemOf(file)
	return int64(st.Bavail * uint64(st.Bsize))
}

// reopenDirect goes through /proc, which leads to the same file even if that has been renamed or has no name.
func reopenDirect(file *os.File, flag int) (direct *os.File, err error) {
	err = control(file, func(fd int) error {
		direct, err = os.OpenFile("/proc/self/fd/"+strconv.Itoa(fd), flag|unix.O_DIRECT|unpolled, 0)
		return err
	})
	return direct, err
}

// readOnce makes one system call. At the end of a file, File.ReadAt would make a second one that is not aligned.
func readOnce(file *os.File, p []byte, offset int64) (n int, err error) {
	err = control(file, func(fd int) error {
		n, err = unix.Pread(fd, p, offset)
		return err
	})
	return n, err
}

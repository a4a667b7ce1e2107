//go:build unix

package store

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func stateOf(st *unix.Stat_t) fileState {
	mode := fs.FileMode(st.Mode) & fs.ModePerm
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	default:
		mode |= fs.ModeIrregular
	}
	device := uint64(st.Dev) //nolint:unconvert // Dev's type varies
	return fileState{mode, device, st.Ino, st.Uid, st.Gid, st.Size, st.Mtim.Nano(), st.Ctim.Nano()}
}

// control runs call on the descriptor of file. File.Fd would switch it to blocking mode.
func control(file *os.File, call func(fd int) error) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := conn.Control(func(fd uintptr) {
		err = uninterrupted(func() error { return call(int(fd)) })
	}); closed != nil {
		return closed
	}
	return err
}

func stateOfFile(file *os.File) (fileState, error) {
	var st unix.Stat_t
	err := control(file, func(fd int) error { return unix.Fstat(fd, &st) })
	return stateOf(&st), err
}

func createUnlinked(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ".tproc-scratch-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// unpolled is a flag for os.OpenFile. It saves the system calls with which Go tries to add a regular file to the
// network poller.
const unpolled = unix.O_NONBLOCK

func stateOfPath(path string) (fileState, error) {
	var st unix.Stat_t
	err := uninterrupted(func() error { return unix.Stat(path, &st) })
	if err == unix.ENOTDIR || err == unix.ENAMETOOLONG { // a glob may be longer than any name
		err = unix.ENOENT
	}
	return stateOf(&st), err
}

// stateOfName is like stateOfPath, but does not follow a symbolic link, as with lstat.
func stateOfName(path string) (fileState, error) {
	var st unix.Stat_t
	err := uninterrupted(func() error { return unix.Lstat(path, &st) })
	return stateOf(&st), err
}

func countLinks(file *os.File) (uint64, error) {
	var st unix.Stat_t
	err := control(file, func(fd int) error { return unix.Fstat(fd, &st) })
	return uint64(st.Nlink), err //nolint:unconvert // Nlink's type varies
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); err != unix.EINTR {
			return err
		}
	}
}

// rename is os.Rename without the extra stat of the target.
func rename(from, to string) error {
	return uninterrupted(func() error { return unix.Rename(from, to) })
}

// syncNames syncs a folder, which makes the renames in it durable.
func syncNames(folder string) error {
	dir, err := os.OpenFile(folder, os.O_RDONLY|unpolled, 0)
	if err == nil {
		defer dir.Close() //nolint:errcheck // only read
		err = dir.Sync()
	}
	// A folder may be writable but not readable, and some file systems cannot sync one.
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func lockExclusive(file *os.File) error {
	return control(file, func(fd int) error { return unix.Flock(fd, unix.LOCK_EX) })
}

func tryLockShared(file *os.File) (bool, error) {
	err := control(file, func(fd int) error { return unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB) })
	if err == unix.EWOULDBLOCK {
		return false, nil
	}
	return err == nil, err
}

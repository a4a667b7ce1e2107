//go:build unix

package store

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// These functions find a key from an open folder, so the system need not look up the folder's path for each file.
// Unlike os.Root, they take one system call however deep the key is, and they follow links that lead out of the folder.

func openIn(dir *os.File, key string, flags int) (*os.File, error) {
	var opened int
	err := control(dir, func(fd int) (err error) {
		opened, err = unix.Openat(fd, key, flags|unix.O_CLOEXEC, 0o666)
		return err
	})
	if err != nil {
		return nil, err
	}
	// File.ReadDir needs the whole path on a file system whose listings have no types.
	return os.NewFile(uintptr(opened), dir.Name()+"/"+key), nil
}

func makeFolderIn(dir *os.File, key string) error {
	return control(dir, func(fd int) error { return unix.Mkdirat(fd, key, 0o777) })
}

// linkIn makes key in dir a hard link to the file called name in source.
func linkIn(dir *os.File, key string, source *os.File, name string) error {
	return control(dir, func(fd int) error {
		return control(source, func(sourceFd int) error { return unix.Linkat(sourceFd, name, fd, key, 0) })
	})
}

func stateOfPathIn(dir *os.File, key string) (fileState, error) { return stateIn(dir, key, 0) }

func stateOfNameIn(dir *os.File, key string) (fileState, error) {
	return stateIn(dir, key, unix.AT_SYMLINK_NOFOLLOW)
}

func stateIn(dir *os.File, key string, flags int) (fileState, error) {
	var st unix.Stat_t
	err := control(dir, func(fd int) error { return unix.Fstatat(fd, key, &st, flags) })
	return stateOf(&st), err
}

// syncIn hands a file or folder to the disk. On macOS, File.Sync would also empty the disk's own cache each time, which
// is slow, so the caller does that once at the end.
func syncIn(dir *os.File, key string, mode fs.FileMode) error {
	if mode.IsDir() {
		return syncNames(dir.Name() + "/" + key)
	}
	file, err := openIn(dir, key, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	return control(file, unix.Fsync)
}

package store

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

func stateOfFile(file *os.File) (fileState, error) {
	info, err := file.Stat()
	if err != nil {
		return fileState{}, err
	}
	state := fileState{mode: info.Mode(), size: info.Size(), modified: info.ModTime().UnixNano()}
	if !state.mode.IsRegular() {
		return state, nil
	}
	var id windows.ByHandleFileInformation
	err = windows.GetFileInformationByHandle(windows.Handle(file.Fd()), &id)
	state.device = uint64(id.VolumeSerialNumber)
	state.inode = uint64(id.FileIndexHigh)<<32 | uint64(id.FileIndexLow)
	return state, err
}

func createUnlinked(dir string) (*os.File, error) {
	const flags = os.O_RDWR | os.O_CREATE | os.O_EXCL | windows.O_FILE_FLAG_DELETE_ON_CLOSE
	return os.OpenFile(filepath.Join(dir, ".tproc-scratch-"+rand.Text()), flags, 0o600)
}

func isFull(err error) bool {
	return errors.Is(err, windows.ERROR_DISK_FULL) || errors.Is(err, windows.ERROR_HANDLE_DISK_FULL)
}

const unpolled = 0

func stateOfPath(path string) (fileState, error) {
	info, err := os.Stat(path)
	if errors.Is(err, windows.ERROR_INVALID_NAME) { // such as a glob
		err = fs.ErrNotExist
	}
	if err != nil {
		return fileState{}, err
	}
	if !info.Mode().IsRegular() {
		return fileState{mode: info.Mode()}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return fileState{}, err
	}
	defer file.Close() //nolint:errcheck // only read
	return stateOfFile(file)
}

// stateOfName is like stateOfPath, but does not follow a symbolic link, as with lstat.
func stateOfName(path string) (fileState, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return fileState{mode: info.Mode()}, nil
	}
	return stateOfPath(path)
}

func countLinks(file *os.File) (uint64, error) {
	var id windows.ByHandleFileInformation
	err := windows.GetFileInformationByHandle(windows.Handle(file.Fd()), &id)
	return uint64(id.NumberOfLinks), err
}

// mayWrite always returns true. On Windows the read-only attribute appears in the mode, which the caller checks.
func mayWrite(string) bool { return true }

// copyAccess does nothing: a new file gets its access from its folder.
func copyAccess(*os.File, string, fileState) error { return nil }

func rename(from, to string) error { return os.Rename(from, to) }

// syncNames does nothing: Windows has no call that syncs a folder.
func syncNames(string) error { return nil }

func lock(file *os.File, flags uint32) error {
	return windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, new(windows.Overlapped))
}

func lockExclusive(file *os.File) error { return lock(file, windows.LOCKFILE_EXCLUSIVE_LOCK) }

func tryLockShared(file *os.File) (bool, error) {
	err := lock(file, windows.LOCKFILE_FAIL_IMMEDIATELY)
	if err == windows.ERROR_LOCK_VIOLATION {
		return false, nil
	}
	return err == nil, err
}

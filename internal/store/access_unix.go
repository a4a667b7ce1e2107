//go:build unix

package store

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// mayWrite returns false only if the system denies write permission. Other errors appear when the file is replaced.
func mayWrite(path string) bool { return !errors.Is(unix.Access(path, unix.W_OK), fs.ErrPermission) }

// copyAccess gives a new file the group, mode and access control list of the old file at path, and also the old file's
// owner if that is allowed.
func copyAccess(file *os.File, path string, old fileState) error {
	// The owner keeps read and write permission, because tproc may close and reopen the file while writing it.
	mode := old.mode.Perm() | 0o600
	acl, err := readACL(path)
	if err != nil {
		return err
	}
	if file.Chown(int(old.user), int(old.group)) != nil && file.Chown(-1, int(old.group)) != nil {
		// The file stays in a different group, which must not gain the old group's rights. It gets at most those of
		// "other".
		everybody := mode & 0o007
		mode &= 0o707 | everybody<<3
		acl = nil
	}
	if err := writeACL(file, acl); err != nil {
		return err
	}
	err = file.Chmod(mode)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) {
		return nil // some file systems give all their files one mode
	}
	return err
}

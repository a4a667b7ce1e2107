package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// aclAttribute holds a file's POSIX access control list. Where there is one, the group's bits of the mode are its mask.
const aclAttribute = "system.posix_acl_access"

func lacksACL(err error) bool {
	return errors.Is(err, unix.ENODATA) || errors.Is(err, errors.ErrUnsupported)
}

// readACL gives nil for a file that has only its mode.
func readACL(path string) ([]byte, error) {
	size, err := unix.Getxattr(path, aclAttribute, nil)
	if lacksACL(err) || isMissing(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	acl := make([]byte, size)
	if size, err = unix.Getxattr(path, aclAttribute, acl); err != nil {
		return nil, err
	}
	return acl[:size], nil
}

// writeACL sets a file's list. For nil, it removes the one that the file may have got from its folder.
func writeACL(file *os.File, acl []byte) error {
	return control(file, func(fd int) error {
		if acl != nil {
			return unix.Fsetxattr(fd, aclAttribute, acl, 0)
		}
		if _, err := unix.Fgetxattr(fd, aclAttribute, nil); lacksACL(err) {
			return nil
		}
		return unix.Fremovexattr(fd, aclAttribute)
	})
}

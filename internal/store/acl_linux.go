package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// aclAttribute is the extended attribute that holds a file's POSIX access control list (ACL). If a file has one, the
// group bits of its mode are the ACL's mask, so copying only the mode could grant too much.
const aclAttribute = "system.posix_acl_access"

func lacksACL(err error) bool {
	return errors.Is(err, unix.ENODATA) || errors.Is(err, errors.ErrUnsupported)
}

// readACL returns the ACL of a file, or nil if it has none.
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

// writeACL sets a file's ACL. If acl is nil, it removes any that the file inherited from its folder.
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

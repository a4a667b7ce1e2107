//go:build linux || darwin

package store

import (
	"os"

	"golang.org/x/sys/unix"
)

func setAttribute(file *os.File, value string) error {
	return control(file, func(fd int) error { return unix.Fsetxattr(fd, labelAttribute, []byte(value), 0) })
}

func attribute(path string) (string, error) {
	var value [longestStamp]byte
	n, err := unix.Getxattr(path, labelAttribute, value[:])
	if err != nil {
		return "", err
	}
	return string(value[:n]), nil
}

package store

import (
	"errors"
	"strings"
)

var errBadKey = errors.New(`a file of a tree cannot have an empty name, or "." or "..", in its path`)

// CheckKey fails if a key could lead out of its tree, or is a second spelling of another key.
func CheckKey(key string) error {
	for name := range strings.SplitSeq(key, "/") {
		if name == "" || name == "." || name == ".." {
			return errBadKey
		}
	}
	return nil
}

// CheckFolder is CheckKey for a folder of a tree, which is "" or ends in a slash.
func CheckFolder(folder string) error {
	if folder == "" {
		return nil
	}
	key, ok := strings.CutSuffix(folder, "/")
	if !ok {
		return errors.New("the name of a folder must end in a slash")
	}
	return CheckKey(key)
}

// IsOwnName reports whether a name, without its folder, is that of one of tproc's hidden files.
func IsOwnName(name string) bool { return strings.HasPrefix(name, temporaryPrefix) }

// Within returns the range that a part has in a file of some size.
func (p Part) Within(size int64) (offset, length int64) {
	offset = min(p.Offset, size)
	if offset < 0 {
		offset = max(size+offset, 0)
	}
	if p.Length < 0 {
		return offset, size - offset
	}
	return offset, min(p.Length, size-offset)
}

// parentKey returns the key of the folder that holds a file, without a final slash. It is "" at the top of the tree.
func parentKey(key string) string { return key[:max(strings.LastIndexByte(key, '/'), 0)] }

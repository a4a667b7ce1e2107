package store

import (
	"io/fs"
	"strconv"
)

// fileState is what tells one file, and one version of its content, from another.
type fileState struct {
	mode              fs.FileMode
	device, inode     uint64
	user, group       uint32
	size              int64
	modified, changed int64 // in nanoseconds
}

func (s fileState) entry() Entry {
	entry := Entry{IsDir: s.mode.IsDir(), Size: s.size}
	if s.mode.IsRegular() {
		entry.Identity = strconv.FormatUint(s.device, 36) + ":" + strconv.FormatUint(s.inode, 36)
		// Device and inode numbers differ between the machines that mount one file system.
		entry.Version = strconv.FormatInt(s.size, 36) + "-" + strconv.FormatInt(s.modified, 36) + "-" + strconv.FormatInt(s.changed, 36)
	}
	return entry
}

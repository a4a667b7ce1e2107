package store

import (
	"io/fs"
	"strconv"
)

// fileState is the result of a stat. It identifies a file, and one version of its content.
type fileState struct {
	mode              fs.FileMode
	device, inode     uint64
	user, group       uint32
	size              int64
	modified, changed int64 // mtime and ctime, in nanoseconds
}

func (s fileState) entry() Entry {
	entry := Entry{IsDir: s.mode.IsDir(), Size: s.size}
	if s.mode.IsRegular() {
		entry.Identity = strconv.FormatUint(s.device, 36) + ":" + strconv.FormatUint(s.inode, 36)
		// Version leaves out the device and inode numbers, which differ between machines that mount the same file
		// system.
		entry.Version = strconv.FormatInt(s.size, 36) + "-" +
			strconv.FormatInt(s.modified, 36) + "-" + strconv.FormatInt(s.changed, 36)
	}
	return entry
}

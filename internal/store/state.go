package store

import (
	"io/fs"
	"os"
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
		entry.Identity = s.identity()
		// Version leaves out the device and inode numbers, which differ between machines that mount the same file
		// system.
		entry.Version = strconv.FormatInt(s.size, 36) + "-" +
			strconv.FormatInt(s.modified, 36) + "-" + strconv.FormatInt(s.changed, 36)
	}
	return entry
}

// identity is empty for a folder on Windows, whose number is not looked up.
func (s fileState) identity() string {
	if s.mode.IsDir() && s.inode == 0 {
		return ""
	}
	return strconv.FormatUint(s.device, 36) + ":" + strconv.FormatUint(s.inode, 36)
}

// version is a number that changes when the size or a timestamp does.
func (s fileState) version() uint64 {
	const odd = 0x9e3779b97f4a7c15 // keeps equal changes of two fields from cancelling
	return (uint64(s.size)*odd+uint64(s.modified))*odd + uint64(s.changed)
}

// reopen calls open. The first time, it sets s to the file's state. After that, it fails if the file differs from s.
func (s *fileState) reopen(open func() (*os.File, error), differs func(now, first fileState) bool) (*os.File, error) {
	file, err := open()
	if err != nil {
		return nil, s.compare(fileState{}, err, differs)
	}
	now, err := stateOfFile(file)
	if err == nil && *s == (fileState{}) {
		*s = now
	}
	if err := s.compare(now, err, differs); err != nil {
		_ = file.Close() // only read
		return nil, err
	}
	return file, nil
}

// compare takes the result of a new stat of a file whose state was s. It returns ErrChanged if the file is gone or
// differs, and otherwise err.
func (s *fileState) compare(now fileState, err error, differs func(now, first fileState) bool) error {
	if *s != (fileState{}) && (isMissing(err) || err == nil && differs(now, *s)) {
		return ErrChanged
	}
	return err
}

func isChanged(now, first fileState) bool  { return now != first }
func isReplaced(now, first fileState) bool { return now.inode != first.inode }

package store

import (
	"io"
	"os"
)

// Cloner is an output that may be able to share disk blocks with an input, as files on XFS and btrfs can. A later change
// to either file leaves the other as it was.
//
// This is what makes copy_file_range fast. Where that call cannot clone, it copies on one thread and through the page
// cache, which is no faster than reading and writing.
type Cloner interface {
	// Clone makes length bytes at offset equal those of from at fromOffset, and reports whether it could. All three numbers
	// are multiples of Alignment. After false, the caller writes the bytes.
	Clone(offset int64, from io.ReaderAt, fromOffset, length int64) bool
}

// Clone implements Cloner.
func (f *fileOutput) Clone(offset int64, from io.ReaderAt, fromOffset, length int64) bool {
	in, local := from.(*fileInput)
	if !local || fromOffset+length > in.state.size {
		return false
	}
	err := f.handle.use(func(file *os.File) error {
		return in.handle.use(func(source *os.File) error { return cloneRange(file, offset, source, fromOffset, length) })
	})
	return err == nil && f.record(offset, length, nil) == nil
}

package format

import (
	"errors"
	"fmt"
	"io"
)

// ReadFull fills p from offset. If the source ends first, the error says that the file is cut short inside what.
func ReadFull(source io.ReaderAt, p []byte, offset int64, what string) error {
	n, err := source.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return fmt.Errorf("the file is cut short inside %s", what)
	}
	return err
}

// Takes applies Take, which may be nil.
func (o ReadOptions) Takes(name string) bool { return o.Take == nil || o.Take(name) }

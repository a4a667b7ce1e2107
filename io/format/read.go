package format

import (
	"errors"
	"fmt"
	"io"

	"github.com/tproc/tproc/internal/store"
)

// ReadFull fills p from offset. The argument section names what is being read, for the error if the source ends first:
// "the header" gives "the file is cut short inside the header".
func ReadFull(source io.ReaderAt, p []byte, offset int64, section string) error {
	n, err := source.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return fmt.Errorf("the file is cut short inside %s", section)
	}
	return err
}

// Prefetch starts to fetch a short range that will soon be read, if each read of the source waits for a round trip.
func Prefetch(source io.ReaderAt, offset, length int64) {
	if remote, ok := source.(store.Prefetcher); ok {
		remote.Prefetch(offset, length)
	}
}

// Closers is what a File's Close must close.
type Closers []io.Closer

// Add adds a Closer, unless it is nil.
func (c *Closers) Add(closer io.Closer) {
	if closer != nil {
		*c = append(*c, closer)
	}
}

// Close closes them all.
func (c Closers) Close() error {
	var failures []error
	for _, closer := range c {
		failures = append(failures, closer.Close())
	}
	return errors.Join(failures...)
}

// Excludes reports whether the caller has asked to leave out the tensor or column of this name.
func (o ReadOptions) Excludes(name string) bool { return o.Exclude != nil && o.Exclude(name) }

// Takes reports whether the caller wants the tensor or column of this name. Without a Take function, it wants all.
func (o ReadOptions) Takes(name string) bool { return o.Take == nil || o.Take(name) }

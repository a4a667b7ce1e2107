package format

import (
	"errors"
	"io"

	"github.com/tproc/tproc/internal/store"
)

// ErrLFSPointer refuses the few lines of text that Git LFS leaves in place of a file that it has not downloaded.
var ErrLFSPointer = errors.New("it is a Git LFS pointer, not the data; run git lfs pull")

// RefuseLFSPointer gives ErrLFSPointer if an input is one. A format without a signature would read it as elements.
func RefuseLFSPointer(in store.Input) error {
	const start, largest = "version https://git-lfs", 1024 // as the specification has them
	if !in.Piped() {
		if size, err := in.Size(); err != nil || size > largest {
			return err
		}
	}
	head := make([]byte, len(start))
	if _, err := in.ReadAt(head, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if string(head) == start {
		return ErrLFSPointer
	}
	return nil
}

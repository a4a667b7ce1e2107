package arrow

import (
	"errors"
	"fmt"

	"github.com/tproc/tproc/tensor"
)

// The limits on what a file may declare. docs/arrow.md lists them.
const (
	maxMetadataBytes = 64 << 20
	maxFields        = 1 << 20
	maxDepth         = 64
)

// defaultMemory is the budget when the options give none.
const defaultMemory = 1 << 30

var errTableTooLarge = errors.New("the table is past the limit of 4 PiB")

// addCounts adds two counts of rows, elements or bytes. It keeps them small enough that later arithmetic cannot overflow.
func addCounts(a, b int64) (int64, error) {
	if a+b > tensor.MaxBytes {
		return 0, errTableTooLarge
	}
	return a + b, nil
}

func checkMetadataLength(length int64) error {
	if length < 0 || length > maxMetadataBytes {
		return fmt.Errorf("the file declares %d bytes of metadata, outside the limit of 64 MiB", length)
	}
	return nil
}

// budget counts the memory that the description of a file, or the plan of an output, holds.
type budget struct{ used, limit int64 }

// spend counts size more bytes. If that passes the limit, the error names what needed them.
func (b *budget) spend(size int64, what string) error {
	b.used += size
	if b.used > b.limit {
		return fmt.Errorf("%s needs at least %d MiB and the budget leaves it %d MiB; raise memory", what, b.used>>20+1, b.limit>>20)
	}
	return nil
}

func (b *budget) refund(size int64) { b.used -= size }

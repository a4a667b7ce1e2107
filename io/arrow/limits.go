package arrow

import (
	"fmt"
)

// The limits on what a file may declare. docs/arrow.md lists them.
const (
	maxMetadataBytes = 64 << 20
	maxFields        = 1 << 20
	maxDepth         = 64
)

func checkMetadataLength(length int64) error {
	if length < 0 || length > maxMetadataBytes {
		return fmt.Errorf("the file declares %d bytes of metadata, outside the limit of 64 MiB", length)
	}
	return nil
}

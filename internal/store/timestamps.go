package store

import (
	"hash/crc32"
	"io"
	"os"
	"strconv"
	"time"
)

// tproc uses a file's timestamps to detect changes to its content, both in labels and during a run. There are two ways
// to write a file without changing its timestamps, and settle deals with both before any data is read:
//   - A write in the same tick of the file system's clock as the one before it.
//   - A write through a memory mapping, to a page that has not been flushed since the mapping last wrote to it.

// settle makes sure that any later change to a file changes its timestamps. If it cannot, it returns a checksum of the
// content, for verifyChecksum to compare later.
func settle(file *os.File, state fileState) (checksum string, err error) {
	awaitNextTick(state)
	if protectMappings(file) {
		return "", nil
	}
	return checksumOf(file, state.size)
}

func awaitNextTick(state fileState) {
	for mayShareTick(state) {
		time.Sleep(time.Millisecond)
	}
}

// mayShareTick reports whether a write could still get the timestamps that a file has now.
func mayShareTick(state fileState) bool {
	latest := state.changed
	if latest == 0 { // Windows
		latest = state.modified
	}
	var resolution time.Duration
	if latest%int64(time.Second) == 0 {
		resolution = 2 * time.Second // whole seconds suggest a coarse clock, so assume the coarsest, FAT's
	}
	// A timestamp that is further in the future comes from another machine's clock, so waiting for it would not help.
	const maxAhead = 50 * time.Millisecond
	ahead := time.Unix(0, latest).Sub(fileClock())
	return ahead >= -resolution && ahead <= resolution+maxAhead
}

func checksumOf(file io.ReaderAt, size int64) (string, error) {
	sum := crc32.NewIEEE()
	_, err := io.CopyBuffer(sum, io.NewSectionReader(file, 0, size), make([]byte, 256<<10))
	return strconv.FormatUint(uint64(sum.Sum32()), 36), err
}

// verifyChecksum fails if a file no longer has the checksum that settle gave, if it gave one.
func verifyChecksum(file io.ReaderAt, size int64, before string) error {
	if before == "" {
		return nil
	}
	now, err := checksumOf(file, size)
	if err == nil && now != before {
		return ErrChanged
	}
	return err
}

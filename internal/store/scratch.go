package store

import "io"

// ScratchSpace makes scratch files.
type ScratchSpace interface {
	// NewScratch returns an empty scratch file. Any disk error is reported by the first write that needs the disk.
	NewScratch() Scratch
	// NewDiskScratch returns an empty file that is never held in memory.
	NewDiskScratch() (DiskScratch, error)
}

// Scratch is a sparse temporary file, safe for concurrent use, that leaves nothing behind.
// Small ones stay in memory. Bytes never written must not be read.
type Scratch interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Reserve announces, before the first write, that all of [0, size) will be written. That makes the writes faster.
	Reserve(size int64)
}

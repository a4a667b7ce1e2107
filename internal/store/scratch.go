package store

import "io"

// ScratchSpace makes scratch files.
type ScratchSpace interface {
	// NewScratch cannot fail: trouble with the disk shows at the first write that needs it.
	NewScratch() Scratch
}

// Scratch is a sparse temporary file, safe for concurrent use, that leaves nothing behind.
// Small ones stay in memory. Bytes never written must not be read.
type Scratch interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Reserve says, before the first write, that all of the first size bytes will be written. That makes it faster.
	Reserve(size int64)
}

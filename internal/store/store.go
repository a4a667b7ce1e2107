// Package store is where bytes live: files, pipes, scratch space and object stores.
// It knows no tensor format.
package store

import "io"

// Input is one opened file, pipe or object. Its methods may be called from many goroutines.
type Input interface {
	// ReadAt works at any offset, on pipes too: see Stream.
	io.ReaderAt
	// Name is the path as the user would write it.
	Name() string
	// Size is the length in bytes. On a pipe it waits for the end, spilling all that comes.
	Size() (int64, error)
	// Piped reports that Size would spill. A reader that can do without the size then should.
	Piped() bool
}

// OnceReader is a source that can only move forward, and so must spill whatever may be read again.
type OnceReader interface {
	io.ReaderAt
	// ReadOnceAt is ReadAt with the promise that nobody reads these bytes again.
	// Calls made in order of offset, without gaps, spill nothing.
	ReadOnceAt(p []byte, offset int64) (int, error)
}

// Skipper is a source that moves forward, and whose length can be checked without a spill.
type Skipper interface {
	// SkipTo drops what has not been read before offset. It gives how far the source has come, which is less at its end.
	SkipTo(offset int64) (int64, error)
	// Ended gives the length, if a read has met the end.
	Ended() (int64, bool)
}

// Placed is a WriterAt that stands for ranges of a file.
type Placed interface {
	// FileOffset gives the place in the file of one of its bytes.
	FileOffset(offset int64) int64
}

// Output is a file, pipe or object being written.
type Output interface {
	// Write appends, starting at offset 0.
	io.Writer
	// WriteAt works only if Seekable, and then from many goroutines.
	io.WriterAt
	Seekable() bool
}

// Package store reads, writes and publishes bytes: local files, pipes and scratch space. It also defines the Store
// interface, which package s3 implements for object stores. It knows no tensor format.
//
// An output is written under a hidden temporary name, and is published by a commit, which renames it. So a reader sees
// the old file or the new one, never a partial one. These words recur:
//   - A run is one invocation of tproc. Runs on several machines may share a folder.
//   - A marker is a hidden file that shows that a run is alive. See folders.go.
//   - A lock file lists the outputs that a run is writing. See lock.go.
//   - A label is a short string saved with an output, by which a later run recognizes it. See local_label.go.
//   - A shared file is an output that several processes fill at once. See local_shared.go.
//   - A tree is a folder of many files that is read and published as one. See tree.go.
//   - To spill is to copy data to scratch space, so that it can be read again or out of order.
package store

import "io"

// Input is one opened file, pipe or object. Its methods may be called from many goroutines.
type Input interface {
	// ReadAt works at any offset, on pipes too: see Stream.
	io.ReaderAt
	// Name is the path as the user would write it.
	Name() string
	// Size is the length in bytes. On a pipe it reads to the end, and spills all the data.
	Size() (int64, error)
	// Piped reports that the input is a pipe. Callers should then avoid Size if they can, because it spills.
	Piped() bool
}

// Prefetcher is an input whose reads each wait for a round trip.
type Prefetcher interface {
	// Prefetch starts to fetch a short range that may soon be read. The range may reach outside the input.
	Prefetch(offset, length int64)
}

// OnceReader is a source that can only move forward, and so must spill whatever may be read again.
type OnceReader interface {
	io.ReaderAt
	// ReadOnceAt is like ReadAt, but the caller promises that nobody will read these bytes again. Nothing is spilled as
	// long as each call starts where the previous one ended.
	ReadOnceAt(p []byte, offset int64) (int, error)
}

// Skipper is a source that can only move forward, and that can discard data. That lets a caller check its length
// without spilling it.
type Skipper interface {
	// SkipTo discards the unread bytes before offset. It returns the position reached, which is less than offset if the
	// source ends first.
	SkipTo(offset int64) (int64, error)
	// Ended returns the source's length and true, once a read has reached the end.
	Ended() (int64, bool)
}

// Output is a file, pipe or object being written.
type Output interface {
	// Write appends, starting at offset 0.
	io.Writer
	// WriteAt works only if Seekable, and then from many goroutines.
	io.WriterAt
	Seekable() bool
}

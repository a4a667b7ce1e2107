package store

import "context"

// Store is the files, or objects, of one run. Its methods may be called from many goroutines.
type Store interface {
	// Stat describes a path, following links. A missing one gives an error that is fs.ErrNotExist.
	Stat(ctx context.Context, path string) (Entry, error)
	// Glob lists the files that match pattern (** too), in natural order, leaving out tproc's own
	// temporary files and, unless the pattern spells the dot, hidden files and folders.
	Glob(ctx context.Context, pattern string) ([]string, error)
	// Open opens a file, FIFO or object. Any number may be open, whatever the limit on descriptors.
	Open(ctx context.Context, path string) (OpenInput, error)
	// Create starts an output that nobody sees until it is committed, and makes its folders.
	// A size that is not -1 is reserved, so that a full disk shows early.
	Create(ctx context.Context, path string, size int64) (Pending, error)
	// Label gives what the file at path was labelled with, or "" if it has no label, has changed since or is missing.
	Label(ctx context.Context, path string) (string, error)
	// Commit takes the steps in order, each durable before the next starts, and the data before all.
	// It may put them off, to wait for the disk once for many files. Then it calls done, exactly once.
	// After a failure, the steps taken are undone where they can be, and the outputs left are discarded.
	Commit(ctx context.Context, steps []Step, done func(error))
	// Close finishes the commits put off, and discards outputs that were never given to Commit.
	Close() error
}

// Entry describes a path.
type Entry struct {
	IsDir bool
	Size  int64
	// Identity is equal for two paths of one regular file, and empty for devices and pipes.
	Identity string
	// Version changes whenever the content may have. It is the same on every machine that sees the file.
	Version string
}

// OpenInput is an Input that its opener must close.
type OpenInput interface {
	Input
	Entry() Entry
	// Verify fails if the content may have changed since Open.
	Verify() error
	Close() error
}

// Pending is an output that is not yet published.
type Pending interface {
	Output
	// SetLabel, before the first write, gives the file a short ASCII word that is published with it.
	SetLabel(label string)
	// Discard drops what was written. It does nothing after Commit or a first Discard.
	Discard()
}

// Step is one action of a commit: set Publish, or Path and RenameTo, or Path alone to remove it.
// Renaming or removing a path that does not exist does nothing.
type Step struct {
	Publish  Pending
	Path     string
	RenameTo string
}

package store

import (
	"context"
	"io"
)

// Reader is the files, or objects, that one run reads. Its methods may be called from many goroutines.
type Reader interface {
	// Stat describes a path, following links. A missing one, and no other, gives an error that is fs.ErrNotExist.
	Stat(ctx context.Context, path string) (Entry, error)
	// Glob lists the files that match pattern (** too), in natural order, leaving out tproc's own
	// temporary files and, unless the pattern spells the dot, hidden files and folders.
	Glob(ctx context.Context, pattern string) ([]string, error)
	// Open opens a file, FIFO or object. Any number may be open, whatever the limit on descriptors.
	Open(ctx context.Context, path string) (OpenInput, error)
	// Close ends the run's use of the store. A Store first finishes the commits that it has put off,
	// and discards the outputs that were never given to Commit.
	Close() error
}

// ListingKeeper is a Reader that remembers what its globs have seen, to spare a request for each file.
type ListingKeeper interface {
	// Listed describes a path that a glob has matched. The entry may lack its Version.
	Listed(path string) (entry Entry, ok bool)
}

// Store is a Reader that can also be written to.
type Store interface {
	Reader
	// Existing describes what an output at path would replace. A missing path is no error.
	Existing(ctx context.Context, path string) (Existing, error)
	// Create starts an output that nobody sees until it is committed, and makes its folders.
	// A size that is not -1 is reserved, so that a full disk shows early.
	Create(ctx context.Context, path string, size int64) (Pending, error)
	// Lock waits until no other run has locked any of some paths, and then holds them all until Close.
	// It is called at most once, and keeps names. It calls waiting, now and then, with an output that it waits for.
	Lock(ctx context.Context, names []LockName, waiting func(output string)) error
	// Commit takes the steps in order, each durable before the next starts, and the data before all.
	// It may put them off, to wait for the disk once for many files. Then it calls done, exactly once.
	// After a failure, the steps taken are undone where they can be, and the outputs left are discarded.
	Commit(ctx context.Context, steps []Step, done func(error))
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

// Existing describes what lies where an output is to go. It is zero if nothing does.
type Existing struct {
	Found bool
	// Entry describes, for a link, what that leads to.
	Entry
	// IsLink is set for a symbolic link that the output would replace.
	IsLink bool
	// Special is set for a device, FIFO or inherited descriptor, which the output is written to and does not replace.
	Special        bool
	WriteProtected bool
	// Label is what the file was published with. It is empty if the file has none, or has changed since.
	Label string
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

// Estimator is a Pending that is written better if it knows roughly how long it will be.
type Estimator interface {
	// Expect comes before the first write, if Create got no size.
	Expect(bytes int64)
}

// Joiner is a Pending that can join short writes into long ones, at the price of a copy.
type Joiner interface {
	// JoinWrites comes before the first write.
	JoinWrites()
}

// InheritAccess, before the first write, gives an output the mode and group of the file at path, if there is one.
// Without it, an output copies them from the file that it replaces. In a store that has no modes, the call does nothing.
func InheritAccess(out io.WriterAt, path string) error {
	if file, ok := out.(accessHolder); ok {
		return file.inheritAccess(path)
	}
	return nil
}

// DefaultAccess is InheritAccess for an output that replaces no file. For any other, or an empty path, it does nothing.
func DefaultAccess(out io.WriterAt, path string) error {
	if file, ok := out.(accessHolder); ok && path != "" && !file.replacesFile() {
		return file.inheritAccess(path)
	}
	return nil
}

// accessHolder is an output that has a mode and a group.
type accessHolder interface {
	replacesFile() bool
	inheritAccess(path string) error
}

// LockName is a path to lock, at which no file need exist, and the output that it is locked for.
type LockName struct {
	Name, Output string
	hash         uint64
}

// Step is one action of a commit: set Publish, or Path and RenameTo, or Path alone to remove it.
// Renaming or removing a path that does not exist does nothing.
type Step struct {
	Publish  Pending
	Path     string
	RenameTo string
	// NoReplace makes Publish fail, with an error that is fs.ErrExist, if there is a file already.
	NoReplace bool
}

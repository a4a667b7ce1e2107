package store

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
)

// LocalOptions configures a Local.
type LocalOptions struct {
	// Sync makes commits wait until the outputs are on disk.
	Sync bool
	// Buffers, if set, lets large outputs that will be synced bypass the page cache, and lets others join short writes.
	Buffers *WriteBuffers
	// Scratch is where the data of FIFOs is spilled. The default is the system's temporary folder.
	Scratch ScratchSpace
	// MaxMatches, if above 0, makes Glob fail when more files match, which bounds its memory.
	MaxMatches int
	// WriteThrough is the one output path at which a symbolic link is followed. At any other, the link is replaced.
	WriteThrough string
	// Settle makes Open ensure that any later change to a file changes its Version. That may need a flush: see settle.
	Settle bool
	// Fault lets tests inject errors. If set, it is called before each "stat", "list", "open", "read", "write",
	// "allocate", "lock", "sync", "link", "rename" and "remove", from any goroutine. If it returns an error, the
	// operation fails with it.
	Fault func(op, path string) error
}

// Local is the Store of the machine's file systems.
type Local struct {
	options     LocalOptions
	descriptors descriptors
	folders     folders
	queue       commitQueue
	background  sync.WaitGroup
	uncommitted Uncommitted[localPending]
	closed      atomic.Bool
	lock        atomic.Pointer[Lock]
	// setAttribute is the function of that name, unless a test has replaced it.
	setAttribute func(file *os.File, value string) error
	// swap is the same, for the exchange of two trees.
	swap func(a, b string) error

	mu     sync.Mutex
	litter []doomed // temporary files that could not be removed; Close tries again
}

var _ Store = (*Local)(nil)

// NewLocal returns a Local, which must be closed.
func NewLocal(options LocalOptions) *Local {
	if options.Scratch == nil {
		options.Scratch = NewScratchSpace("", 0)
	}
	l := &Local{options: options, setAttribute: setAttribute, swap: swap}
	l.folders.run = strconv.FormatUint(rand.Uint64(), 36)
	l.queue.init()
	return l
}

// try runs call as the operation op, unless LocalOptions.Fault fails it first. Any error names path.
func (l *Local) try(op, path string, call func() error) error {
	if l.options.Fault != nil {
		if err := l.options.Fault(op, path); err != nil {
			return failed(op, path, err)
		}
	}
	return failed(op, path, call())
}

// Stat implements Store.
func (l *Local) Stat(_ context.Context, path string) (Entry, error) {
	var state fileState
	err := l.try("stat", path, func() (err error) {
		state, err = stateOfPath(path)
		return err
	})
	if err != nil {
		return Entry{}, err
	}
	return state.entry(), nil
}

// Close implements Store. It also removes the folders that it made, if they stayed empty.
func (l *Local) Close() error {
	l.queue.hurry()
	l.background.Wait()
	if l.closed.Swap(true) {
		return nil
	}
	l.lock.Load().Release()
	for output := range l.uncommitted.TakeAll() {
		output.drop()
	}
	l.background.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	var first error
	for _, file := range l.litter {
		err := l.unlink(file)
		if first == nil {
			first = err
		}
	}
	l.descriptors.closeIdle()
	l.folders.leave()
	return first
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

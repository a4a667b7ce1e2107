package store

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"sync"
	"time"
)

// A run locks its outputs by writing a file that lists them, and then reading the lock files of other runs.
// Of two runs that want one output, at least the later one sees the other, and steps back to try again.
// This takes a few calls for each folder and none for each file, and needs no locking from the store.
const (
	// LockExpiry is how long a lock may go unrenewed before its run counts as dead or suspended.
	LockExpiry = 30 * time.Second

	lockRenewal = LockExpiry / 6
	// lockDoubt leaves a margin for clocks that differ and for a slow renewal.
	lockDoubt = LockExpiry / 2
)

// ErrLockLost is the cause of the error for a run that stood still for so long that another took its outputs.
var ErrLockLost = errors.New("another run took over the outputs while this one was suspended or cut off; run again")

// LockFiles is one run's lock files in one store.
type LockFiles interface {
	// Post writes the files, and then gives a path of theirs that another run has locked, or "" if there is none.
	Post(ctx context.Context) (taken string, err error)
	// Renew shows other runs that this one is alive.
	Renew(ctx context.Context) error
	// Intact reports that no other run has removed one of the files.
	Intact(ctx context.Context) (bool, error)
	// Remove removes the files, also after the end of ctx. Those that it cannot remove expire.
	Remove(ctx context.Context)
}

// Lock is a lock that a run holds. A nil Lock holds nothing.
type Lock struct {
	files LockFiles
	ctx   context.Context

	mu      sync.Mutex
	timer   *time.Timer
	renewed time.Time // by the wall clock, which goes on while a machine sleeps
	err     error     // once set, the lock is gone
}

// AcquireLock waits until no other run has locked one of the same paths. It tells waiting of each that it waits for.
func AcquireLock(ctx context.Context, files LockFiles, waiting func(path string)) (*Lock, error) {
	const longestPause = time.Second
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		start := time.Now().Round(0)
		taken, err := files.Post(ctx)
		if err == nil && taken == "" {
			return holdLock(ctx, files, start), nil
		}
		files.Remove(ctx)
		if err != nil {
			return nil, err
		}
		waiting(taken)
		// Two runs that both stepped back must not try again at the same moment.
		pause = max(pause, time.Since(start))
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func holdLock(ctx context.Context, files LockFiles, posted time.Time) *Lock {
	l := &Lock{files: files, ctx: ctx, renewed: posted}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer = time.AfterFunc(lockRenewal, l.renewInTime)
	return l
}

func (l *Lock) renewInTime() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.renew() // after a failure, Check tries again before anything is published
	if l.err == nil {
		l.timer.Reset(lockRenewal)
	}
}

func (l *Lock) inDoubt() bool { return time.Since(l.renewed) > lockDoubt }

func (l *Lock) renew() error {
	if l.err != nil {
		return l.err
	}
	renew := l.files.Renew
	if l.inDoubt() {
		renew = l.regain
	}
	start := time.Now().Round(0)
	if err := renew(l.ctx); err != nil {
		return err
	}
	l.renewed = start
	return nil
}

// regain renews a lock that may have expired, unless another run has taken it or is about to.
func (l *Lock) regain(ctx context.Context) error {
	intact, err := l.files.Intact(ctx)
	if err != nil {
		return err
	}
	if intact {
		taken, err := l.files.Post(ctx)
		if err != nil || taken == "" {
			return err
		}
	}
	l.err = ErrLockLost
	return l.err
}

// Check fails unless the lock is still held. A store calls it before each step of a commit.
func (l *Lock) Check() error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inDoubt() {
		return l.renew()
	}
	return l.err
}

// Release gives up the lock.
func (l *Lock) Release() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.timer.Stop()
	l.err = ErrLockLost
	l.files.Remove(l.ctx)
}

// LockList is what one lock file stands for: the user's paths, by the hash that the file holds for each.
type LockList map[uint64]string

// Add lists a path under a name that every run gives it, however the user spelled it.
func (list LockList) Add(name, path string) {
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, name) // it cannot fail
	list[hash.Sum64()] = path
}

// Bytes is the content of the lock file.
func (list LockList) Bytes() []byte {
	content := make([]byte, 0, 8*len(list))
	for hash := range list {
		content = binary.LittleEndian.AppendUint64(content, hash)
	}
	return content
}

// Overlap gives a path that another run's lock file lists too, or "". The file may be half written.
func (list LockList) Overlap(other io.Reader) (string, error) {
	block := make([]byte, 4<<10)
	for {
		n, err := fill(other, block)
		for hashes := block[:n]; len(hashes) >= 8; hashes = hashes[8:] {
			if path, listed := list[binary.LittleEndian.Uint64(hashes)]; listed {
				return path, nil
			}
		}
		if err == io.EOF {
			return "", nil
		}
		if err != nil {
			return "", err
		}
	}
}

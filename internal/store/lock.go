package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"slices"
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
	// Renew shows other runs that this one is alive. It may be called during Post.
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
	renewed time.Time
	err     error // once set, the lock is gone
}

// AcquireLock waits until no other run has locked one of the same paths. It tells waiting of each that it waits for.
func AcquireLock(ctx context.Context, files LockFiles, waiting func(path string)) (*Lock, error) {
	const longestPause = time.Second
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, longestPause) {
		start := time.Now()
		taken, renewed, err := post(ctx, files)
		if err == nil && taken == "" {
			return holdLock(ctx, files, renewed), nil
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

// post is files.Post, with renewals for as long as that takes. It gives the time of the last one that came in time.
func post(ctx context.Context, files LockFiles) (taken string, renewed time.Time, err error) {
	renewed = wallClock()
	posted := make(chan struct{})
	var renewer sync.WaitGroup
	renewer.Go(func() {
		ticker := time.NewTicker(lockRenewal)
		defer ticker.Stop()
		for {
			select {
			case <-posted:
				return
			case <-ticker.C:
			}
			if now := wallClock(); now.Sub(renewed) <= lockDoubt && files.Renew(ctx) == nil {
				renewed = now
			}
		}
	})
	taken, err = files.Post(ctx)
	close(posted)
	renewer.Wait()
	return taken, renewed, err
}

// wallClock gives a time whose differences go on growing while a machine sleeps.
func wallClock() time.Time { return time.Now().Round(0) }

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
	if l.inDoubt() {
		return l.regain()
	}
	start := wallClock()
	if err := l.files.Renew(l.ctx); err != nil {
		return err
	}
	l.renewed = start
	return nil
}

// regain renews a lock that may have expired, unless another run has taken it or is about to.
func (l *Lock) regain() error {
	intact, err := l.files.Intact(l.ctx)
	if err != nil {
		return err
	}
	if intact {
		taken, renewed, err := post(l.ctx, l.files)
		if err != nil {
			return err
		}
		if taken == "" {
			l.renewed = renewed
			return nil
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
	for l.err == nil && l.inDoubt() {
		if err := l.regain(); err != nil {
			return err
		}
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

// LockList is what one lock file lists, in the order of the hashes.
type LockList []LockName

// NewLockList sorts names in place. Every run must spell a name alike.
func NewLockList(names []LockName) LockList {
	for i := range names {
		hash := fnv.New64a()
		_, _ = io.WriteString(hash, names[i].Name)      // it cannot fail
		names[i].hash, names[i].Name = hash.Sum64(), "" // a run may have a million
	}
	slices.SortFunc(names, func(a, b LockName) int { return cmp.Compare(a.hash, b.hash) })
	return names
}

// Bytes is the content of the lock file.
func (list LockList) Bytes() []byte {
	content := make([]byte, 0, 8*len(list))
	for _, name := range list {
		content = binary.LittleEndian.AppendUint64(content, name.hash)
	}
	return content
}

// Overlap gives an output whose name another run's lock file lists too, or "". The file may be half written.
func (list LockList) Overlap(other io.Reader) (string, error) {
	block := make([]byte, 4<<10)
	byHash := func(name LockName, hash uint64) int { return cmp.Compare(name.hash, hash) }
	for {
		n, err := fill(other, block)
		for hashes := block[:n]; len(hashes) >= 8; hashes = hashes[8:] {
			if i, listed := slices.BinarySearchFunc(list, binary.LittleEndian.Uint64(hashes), byHash); listed {
				return list[i].Output, nil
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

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

// A run locks its outputs by writing a lock file that lists them, and then reading the lock files of other runs. If two
// runs want the same output, at least the later one sees the other. That run removes its lock file, waits, and tries
// again. This costs a few calls per folder and none per file, and works on stores that have no locking.
const (
	// LockExpiry is how long a lock may go unrenewed before its run counts as dead or suspended.
	LockExpiry = 30 * time.Second

	lockRenewal = LockExpiry / 6
	// lockDoubt is the time without renewal after which a run stops trusting its own lock. It is shorter than
	// LockExpiry, to allow for clock differences and slow renewals.
	lockDoubt = LockExpiry / 2
)

// ErrLockLost is the cause of the error for a run that was suspended for so long that another run took its outputs.
var ErrLockLost = errors.New("another run took over the outputs while this one was suspended or cut off; run again")

// LockFiles is one run's lock files in one store.
type LockFiles interface {
	// Post writes the lock files. It then returns one of their outputs that another run has also locked, or "".
	Post(ctx context.Context) (taken string, err error)
	// Renew shows other runs that this one is alive. It may be called during Post.
	Renew(ctx context.Context) error
	// Intact reports that no other run has removed one of the files.
	Intact(ctx context.Context) (bool, error)
	// Remove removes the files, even if ctx is cancelled. Any that it cannot remove will expire.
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

// AcquireLock waits until no other run has locked any of the same paths, and returns the lock. Before each pause it
// calls waiting with a path that is locked.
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
		// The pause is random, so that two runs that both backed off do not collide again.
		pause = max(pause, time.Since(start))
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// post calls files.Post, and renews the lock for as long as that takes. It also returns the time of the last renewal,
// not counting a renewal that came so late that the lock may already have expired.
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

// wallClock returns the time without its monotonic reading, because the monotonic clock stops while a machine sleeps.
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

// LockList is the content of one lock file: the names, sorted by their hashes.
type LockList []LockName

// NewLockList hashes and sorts names in place. All runs must spell a given name in the same way.
func NewLockList(names []LockName) LockList {
	for i := range names {
		hash := fnv.New64a()
		_, _ = io.WriteString(hash, names[i].Name) // it cannot fail
		names[i].hash = hash.Sum64()
		names[i].Name = "" // frees the string: a run may have a million names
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

// Overlap reads another run's lock file, which may be only partly written. It returns an output that both runs have
// locked, or "" if there is none.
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

package store

import (
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// maxQueued limits the commits that wait in the queue. That bounds their memory, and the wait at the end of a run.
	maxQueued = 2048
	// gathering is the pause after a batch of commits, which lets the next batch grow.
	gathering = 20 * time.Millisecond
	// parallelSyncs is how many syncs run at once. The kernel merges the disk flushes of concurrent ones.
	parallelSyncs = 16
)

// commitQueue holds the commits that wait while an earlier batch waits for the disk.
type commitQueue struct {
	mu      sync.Mutex
	hasRoom sync.Cond
	waiting []*commit
	running bool
	hurried chan struct{}
	hurry   func() // skips the current pause and all later ones
}

func (q *commitQueue) init() {
	q.hasRoom.L = &q.mu
	q.hurried = make(chan struct{})
	q.hurry = sync.OnceFunc(func() { close(q.hurried) })
}

func (l *Local) enqueue(c *commit) {
	q := &l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) >= maxQueued {
		q.hasRoom.Wait()
	}
	q.waiting = append(q.waiting, c)
	if !q.running {
		q.running = true
		l.background.Go(l.drain)
	}
}

func (q *commitQueue) next() (batch []*commit) {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch, q.waiting = q.waiting, nil
	q.running = len(batch) > 0
	q.hasRoom.Broadcast()
	return batch
}

func (l *Local) drain() {
	for batch := l.queue.next(); len(batch) > 0; batch = l.queue.next() {
		l.commitDurably(batch)
		l.background.Go(func() { // in another goroutine, because done may call Commit, which may wait for this one
			for _, c := range batch {
				c.done(c.err)
			}
		})
		if len(batch) > 1 { // no pause after a single commit: its caller may be waiting to make the next
			select {
			case <-time.After(gathering):
			case <-l.queue.hurried:
			}
		}
	}
}

// commitDurably syncs the data of a batch of commits, and then takes step 0 of all of them, step 1 of all of them, and
// so on. It syncs the changed folders after each round, so the commits share each wait for the disk.
func (l *Local) commitDurably(batch []*commit) {
	l.syncData(batch)
	for i, active := 0, slices.Clone(batch); len(active) > 0; i++ {
		active = slices.DeleteFunc(active, func(c *commit) bool { return c.err != nil || i >= len(c.steps) })
		changed := map[string][]*commit{}
		for _, c := range active {
			if l.take(c, i) {
				m := c.moves[len(c.moves)-1]
				for _, folder := range slices.Compact([]string{folderOf(m.from), folderOf(m.to)}) {
					changed[folder] = append(changed[folder], c)
				}
			}
		}
		folders := slices.Collect(maps.Keys(changed))
		for k, err := range inParallel(folders, l.syncFolder) {
			for _, c := range changed[folders[k]] {
				c.fail(err)
			}
		}
	}
	for _, c := range batch {
		l.conclude(c)
	}
}

func (l *Local) syncData(batch []*commit) {
	var files []*fileOutput
	var trees []*folderWriter
	var owners, treeOwners []*commit
	for _, c := range batch {
		for _, output := range c.outputs {
			switch output := output.(type) {
			case *fileOutput:
				files = append(files, output)
				owners = append(owners, c)
			case *treeOutput:
				trees = append(trees, output.folderWriter)
				treeOwners = append(treeOwners, c)
			}
		}
	}
	for i, err := range l.syncTrees(trees) {
		treeOwners[i].fail(err)
	}
	if l.syncTogether(files) {
		return
	}
	for i, err := range inParallel(files, (*fileOutput).sync) {
		owners[i].fail(err)
	}
}

// syncTogether syncs many files at once by syncing their whole file systems, and reports whether it did. It declines if
// that would mean waiting for much data that other programs wrote. After false, the caller syncs each file, which also
// shows which file an error belongs to.
func (l *Local) syncTogether(files []*fileOutput) bool {
	if len(files) <= parallelSyncs {
		return false
	}
	// allowance is about what a disk writes in the time that one more sync takes.
	const allowance = 256 << 10
	var worthWaiting int64
	folders := map[string]bool{}
	for _, file := range files {
		worthWaiting += 2*min(file.end, writebackStride) + allowance
		folders[folderOf(file.staging)] = true
	}
	if dirty, err := dirtyBytes(); err != nil || dirty > worthWaiting {
		return false
	}
	synced := map[uint64]bool{} // by device
	for folder := range folders {
		state, err := stateOfPath(folder)
		if err != nil || !synced[state.device] && l.try("sync", folder, func() error { return syncFileSystem(folder) }) != nil {
			return false
		}
		synced[state.device] = true
	}
	return true
}

// syncFolder makes the names in folder durable, and the folder itself if it is new.
func (l *Local) syncFolder(folder string) error {
	err := l.try("sync", folder, func() error { return syncNames(folder) })
	if err != nil || !l.folders.isUnsynced(folder) {
		return err
	}
	if err = l.syncFolder(parentOf(folder)); err == nil {
		l.folders.synced(folder)
	}
	return err
}

func inParallel[T any](items []T, call func(T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(parallelSyncs)
	for i, item := range items {
		group.Go(func() error {
			errs[i] = call(item)
			return nil
		})
	}
	_ = group.Wait() // every error is in errs
	return errs
}

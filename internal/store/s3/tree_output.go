package s3

import (
	"context"
	"sync"

	"github.com/tproc/tproc/internal/store"
)

var _ store.TreeStore = (*Store)(nil)

// ReplacesTrees implements store.TreeStore.
func (s *Store) ReplacesTrees() bool { return false }

// CreateTree implements store.TreeStore. It first removes what an unfinished run has left. If there is anything else,
// it fails with an error that is fs.ErrExist.
func (s *Store) CreateTree(ctx context.Context, path string) (store.PendingTree, error) {
	at, err := s.locateTree(ctx, path)
	if err == nil {
		err = s.lock.Load().Check()
	}
	if err != nil {
		return nil, failed("create", path, err)
	}
	leftover, err := at.claim(ctx)
	if err == nil && leftover != nil {
		err = at.clear(ctx, *leftover)
	}
	if err == nil {
		err = at.writeMarker(ctx, marker{})
	}
	if err != nil {
		return nil, err
	}
	return s.newTreeOutput(ctx, at, ""), nil
}

func (s *Store) newTreeOutput(ctx context.Context, at treeLocation, job string) *treeOutput {
	out := &treeOutput{treeWriter: s.newTreeWriter(ctx, at), marker: marker{Job: job}}
	s.uncommitted.Add(out)
	return out
}

// treeOutput is a tree that lacks the files by which readers would open it.
type treeOutput struct {
	*treeWriter
	label     string
	listing   store.Listing // of the files in place, once flush has checked them
	published bool

	mu       sync.Mutex
	marker   marker
	contents [][]byte // of marker.Last
	exposed  bool     // some of marker.Last may have been written
}

func (t *treeOutput) Write([]byte) (int, error) {
	return 0, failed("write", t.at.path, store.ErrNoBytes)
}
func (t *treeOutput) WriteAt([]byte, int64) (int, error) { return t.Write(nil) }
func (t *treeOutput) Seekable() bool                     { return false }
func (t *treeOutput) SetLabel(label string)              { t.label = label }
func (t *treeOutput) Discard()                           { t.store.discard(t) }

func (t *treeOutput) PutLast(key string, content []byte) error {
	t.fail(failed("write", t.at.url+key, store.CheckKey(key)))
	if err := t.err(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.marker.Last = append(t.marker.Last, key)
	t.contents = append(t.contents, content)
	return nil
}

// flush also checks that the files in place are just those that were written.
func (t *treeOutput) flush() (err error) {
	if err := t.treeWriter.flush(); err != nil {
		return err
	}
	if t.listing, err = t.at.listFiles(t.ctx); err != nil {
		return err
	}
	return failed("write", t.at.path, t.listing.Check(t.files.Load(), t.bytes.Load()))
}

// publish needs no condition against replacing, because a tree is written only where there is none.
func (t *treeOutput) publish(ctx context.Context, _ bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.contents) == 0 { // then only the marker's absence shows that the tree is finished
		if err := t.removeMarker(ctx); err != nil {
			return err
		}
	} else if err := t.writeLast(ctx); err != nil {
		return err
	}
	t.published = true
	// The tree is whole, so the rest must not fail the commit. Without its label a later run at worst refuses to skip
	// the tree, and a marker that stays says that the tree is finished.
	ctx, cancel := withGrace(ctx)
	defer cancel()
	if object, ok := t.at.labelObject(); ok && t.label != "" {
		_, _ = object.write(ctx, []byte(t.listing.Stamp(t.label)))
	}
	if len(t.contents) > 0 {
		_ = t.removeMarker(ctx)
	}
	return nil
}

// writeLast names the last files in the marker before it writes them, so that any run can take them back.
func (t *treeOutput) writeLast(ctx context.Context) error {
	if err := t.at.writeMarker(ctx, t.marker); err != nil {
		return err
	}
	t.exposed = true
	etags := make([]*string, len(t.contents))
	write := func(ctx context.Context, i int) (err error) {
		if err := t.store.puts.Acquire(ctx, 1); err != nil {
			return failed("write", t.at.path, err)
		}
		defer t.store.puts.Release(1)
		etags[i], err = t.at.file(t.marker.Last[i]).write(ctx, t.contents[i])
		return err
	}
	final := len(etags) - 1
	if err := inParallel(ctx, final, write); err != nil {
		return err
	}
	if err := write(ctx, final); err != nil {
		return err
	}
	for i, key := range t.marker.Last {
		treeObject{key, int64(len(t.contents[i])), etags[i]}.addTo(&t.listing)
	}
	return nil
}

func (t *treeOutput) removeMarker(ctx context.Context) error {
	if err := t.at.removeReceipts(ctx, t.marker); err != nil {
		return err
	}
	return t.at.removeKeys(ctx, []string{markerKey})
}

// drop removes a tree that was not published, but leaves the files of shards. If that fails, or is cut short, the
// marker stays and the next run removes the rest.
func (t *treeOutput) drop() {
	t.stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.published || t.store.lock.Load().Check() != nil { // without the lock, the objects may be another run's
		return
	}
	ctx, cancel := withGrace(t.run)
	defer cancel()
	if t.exposed && t.at.removeLast(ctx, t.marker) != nil {
		return
	}
	if t.marker.Job != "" {
		return
	}
	// Look again, because another program may have written a store here during the run.
	if leftover, _ := t.at.claim(ctx); leftover != nil && leftover.Job == "" && t.at.clear(ctx, marker{}) == nil {
		_ = t.removeMarker(ctx)
	}
}

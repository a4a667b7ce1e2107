package store

import (
	"os"
	"slices"
)

// watchedFiles is the files of a tree that a run depends on, and how it found them.
type watchedFiles struct {
	folders, files []string
	listing        Listing
}

func (t *treeInput) Watch(folders, files []string) (err error) {
	watched := &watchedFiles{folders: slices.Clone(folders), files: slices.Clone(files)}
	if watched.listing, err = t.list(watched); err != nil {
		return err
	}
	t.watched.Store(watched)
	return nil
}

func (t *treeInput) Entry() Entry {
	entry := Entry{Identity: t.state.identity()}
	if watched := t.watched.Load(); watched != nil {
		entry.Size = watched.listing.Bytes
		entry.Version = watched.listing.Version()
	}
	return entry
}

func (t *treeInput) Verify() error {
	watched := t.watched.Load()
	if watched == nil {
		return nil
	}
	now, err := t.list(watched)
	if err != nil {
		return err
	}
	if now != watched.listing {
		return failed("read", t.path, ErrChanged)
	}
	return failed("read", t.path, t.checkRoot())
}

// list sums up the watched files as they are now.
func (t *treeInput) list(watched *watchedFiles) (Listing, error) {
	var listing Listing
	add := func(found walked) error {
		if found.state.mode.IsDir() {
			return nil
		}
		if t.local.options.Settle {
			awaitNextTick(found.state)
		}
		listing.Add(found.key, found.state.size, found.state.version())
		return nil
	}
	for _, folder := range watched.folders {
		if err := t.walkFolder(folder, add); err != nil {
			return Listing{}, err
		}
	}
	w := walk{ctx: t.ctx, local: t.local, path: t.path, follow: true, visit: add}
	for _, key := range watched.files {
		if err := CheckKey(key); err != nil {
			return Listing{}, failed("stat", keyPath(t.path, key), err)
		}
		err := t.root.use(func(root *os.File) error { return w.reach(walked{dir: root, name: key, key: key}) })
		if err != nil {
			return Listing{}, err
		}
	}
	return listing, nil
}

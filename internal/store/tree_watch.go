package store

import (
	"io"
	"slices"
	"sync/atomic"
)

// Watcher is the methods of a Tree that are the same in every store: Watch, and those of an input.
type Watcher struct {
	path, identity string
	list           func(folders, files []string) (Listing, error)
	watched        atomic.Pointer[watchedFiles]
}

// watchedFiles is the files of a tree that a run depends on, and how it found them.
type watchedFiles struct {
	folders, files []string
	listing        Listing
}

// NewWatcher takes a function that sums up the files below some folders, and some other files, as they are now.
func NewWatcher(path, identity string, list func(folders, files []string) (Listing, error)) *Watcher {
	return &Watcher{path: path, identity: identity, list: list}
}

// Name implements Input.
func (w *Watcher) Name() string { return w.path }

// Piped implements Input.
func (w *Watcher) Piped() bool { return false }

// Size implements Input. A tree has no bytes of its own.
func (w *Watcher) Size() (int64, error) { return 0, nil }

// ReadAt implements Input.
func (w *Watcher) ReadAt([]byte, int64) (int, error) { return 0, io.EOF }

// Watch implements Tree.
func (w *Watcher) Watch(folders, files []string) error {
	for _, folder := range folders {
		if err := CheckFolder(folder); err != nil {
			return failed("list", keyPath(w.path, folder), err)
		}
	}
	for _, key := range files {
		if err := CheckKey(key); err != nil {
			return failed("stat", keyPath(w.path, key), err)
		}
	}
	listing, err := w.list(folders, files)
	if err == nil {
		w.watched.Store(&watchedFiles{slices.Clone(folders), slices.Clone(files), listing})
	}
	return err
}

// Entry implements OpenInput.
func (w *Watcher) Entry() Entry {
	entry := Entry{Identity: w.identity}
	if watched := w.watched.Load(); watched != nil {
		entry.Size = watched.listing.Bytes
		entry.Version = watched.listing.Version()
	}
	return entry
}

// Verify implements OpenInput.
func (w *Watcher) Verify() error {
	watched := w.watched.Load()
	if watched == nil {
		return nil
	}
	now, err := w.list(watched.folders, watched.files)
	if err == nil && now != watched.listing {
		return failed("read", w.path, ErrChanged)
	}
	return err
}

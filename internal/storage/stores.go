package storage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/tproc/tproc/internal/store"
)

// Options configures the stores of one run. Each store takes what applies to it.
type Options struct {
	store.LocalOptions
	RemoteMemory  int64 // for the buffers of a remote store
	KeepListings  bool  // remember the sizes that listings show; see Stores.Listed
	NoSignRequest bool
	RequesterPays bool
}

// Stores is the stores of one run. Each is opened when it is first used. Its methods may be called from many goroutines.
type Stores struct {
	options     Options
	realFolders sync.Map // the results of realFolder, by folder

	mu     sync.Mutex
	opened map[string]store.Store // by Scheme.Prefix
}

// New returns Stores, which must be closed.
func New(options Options) *Stores { return &Stores{options: options, opened: map[string]store.Store{}} }

// Of returns the store that holds a path.
func (s *Stores) Of(path string) store.Store {
	scheme := SchemeOf(path)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opened[scheme.Prefix] == nil {
		s.opened[scheme.Prefix] = s.open(scheme)
	}
	return s.opened[scheme.Prefix]
}

func (s *Stores) open(scheme Scheme) store.Store {
	if scheme.Open == nil {
		return store.NewLocal(s.options.LocalOptions)
	}
	reader := scheme.Open(s.options)
	if writable, ok := reader.(store.Store); ok {
		return writable
	}
	return readOnly{reader}
}

// Trees returns the store that holds a path, for writing a tree there.
func (s *Stores) Trees(path string) (store.TreeStore, error) {
	trees, ok := s.Of(path).(store.TreeStore)
	if !ok {
		return nil, &fs.PathError{Op: "write", Path: path, Err: errors.New("its store cannot take a folder of files")}
	}
	return trees, nil
}

// CanShare reports whether several processes can fill the file at a path together. See Stores.Sharing.
func CanShare(path string) bool { return IsLocal(path) }

// Sharing returns the store of the files that several processes fill together.
func (s *Stores) Sharing() *store.Local { return s.Of("").(*store.Local) }

// Close waits for all commits, releases the run's lock and closes the stores. No file may be open.
// A later call of Of opens its store again.
func (s *Stores) Close() error {
	s.mu.Lock()
	opened := s.opened
	s.opened = map[string]store.Store{}
	s.mu.Unlock()
	var failures []error
	for _, prefix := range slices.Sorted(maps.Keys(opened)) {
		failures = append(failures, opened[prefix].Close())
	}
	return errors.Join(failures...)
}

// Stat describes a path, if anything is there. Only the answer "not found" means that nothing is.
func (s *Stores) Stat(ctx context.Context, path string) (entry store.Entry, found bool, err error) {
	entry, err = s.Of(path).Stat(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return entry, false, nil
	}
	return entry, err == nil, err
}

// Listed describes a file that a glob has matched, without a request if its store has kept the listing.
// The entry may lack its Version.
func (s *Stores) Listed(ctx context.Context, path string) (store.Entry, error) {
	files := s.Of(path)
	if keeper, ok := files.(store.ListingKeeper); ok {
		if entry, listed := keeper.Listed(path); listed {
			return entry, nil
		}
	}
	return files.Stat(ctx, path)
}

// List returns the files that match a pattern below a folder, as paths with slashes that start below it.
// The folder is empty or ends in a slash. A missing folder has no files.
func (s *Stores) List(ctx context.Context, folder, pattern string) ([]string, error) {
	return s.ListWithTrees(ctx, folder, pattern, store.TreeSigns{})
}

// ListWithTrees is List for which a tree counts as one file. The trees come last.
func (s *Stores) ListWithTrees(ctx context.Context, folder, pattern string, signs store.TreeSigns) ([]string, error) {
	found, err := s.GlobTrees(ctx, store.EscapePattern(folder)+pattern, signs)
	if err != nil {
		return nil, err
	}
	paths := slices.Concat(found.Files, found.Trees)
	for i, path := range paths {
		paths[i] = strings.TrimPrefix(filepath.ToSlash(path), filepath.ToSlash(folder))
	}
	return paths, nil
}

// GlobTrees is Glob for which a tree counts as one file, in a store that can hold trees. A missing folder has no matches.
func (s *Stores) GlobTrees(ctx context.Context, pattern string, signs store.TreeSigns) (found store.Matches, err error) {
	files := s.Of(pattern)
	if trees, ok := files.(store.TreeReader); ok && signs.Markers != nil {
		found, err = trees.GlobTrees(ctx, pattern, signs)
	} else {
		found.Files, err = files.Glob(ctx, pattern)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return found, nil
	}
	return found, err
}

// Label returns what a file was published with, or "". Files in a store that can only be read have no label.
func (s *Stores) Label(ctx context.Context, path string) (string, error) {
	file, err := s.Of(path).Existing(ctx, path)
	if errors.Is(err, errReadOnly) {
		return "", nil
	}
	return file.Label, err
}

// Commit takes some steps in the store of a path, and waits until they are done.
func (s *Stores) Commit(ctx context.Context, path string, steps ...store.Step) error {
	done := make(chan error, 1)
	s.Of(path).Commit(ctx, steps, func(err error) { done <- err })
	return <-done
}

// Publish writes a small file whole, and waits until it is published. If prepare is not nil, it is called before the write.
func (s *Stores) Publish(ctx context.Context, path string, content []byte, prepare func(store.Pending) error) error {
	out, err := s.Of(path).Create(ctx, path, int64(len(content)))
	if err != nil {
		return err
	}
	if prepare != nil {
		err = prepare(out)
	}
	if err == nil {
		_, err = out.Write(content)
	}
	if err != nil {
		out.Discard()
		return err
	}
	return s.Commit(ctx, path, store.Step{Publish: out})
}

// Tidy removes from the folder of a path the temporary files that killed runs left.
func (s *Stores) Tidy(path string) {
	if IsLocal(path) {
		store.ClearAbandoned(cmp.Or(Folder(path), "./"))
	}
}

package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
)

// A share is written in a temporary folder. When it is complete, that is renamed to .tproc-NAME-KEY.SHARD.share, so
// nobody ever writes to a share that has its name. Like a shared file, it stays until DropShared removes it.
//
// Its files are published as hard links, so a user who edits the output changes them too. The file shareStamp in the
// share has the version of its listing, which shows that.
const (
	shareSuffix = ".share"
	shareStamp  = temporaryPrefix + "stamp"
)

var _ TreeStore = (*Local)(nil)

func sharePath(t target, tree SharedFile, shard int) string {
	return sharedStem(t, tree.Key) + "." + strconv.Itoa(shard) + shareSuffix
}

// CreateShare implements TreeStore.
func (l *Local) CreateShare(ctx context.Context, tree SharedFile, shard int) (TreeShare, error) {
	t, err := l.locateTree(tree.Output)
	if l.closed.Load() {
		err = fs.ErrClosed
	}
	if err != nil {
		return nil, failed("create", tree.Output, err)
	}
	if !t.old.mode.IsDir() {
		t.old = fileState{} // only a folder has permissions to pass on
	}
	writer, err := l.newFolderWriter(ctx, tree.Output, t)
	if err != nil {
		return nil, err
	}
	share := &shareOutput{treeOutput: treeOutput{folderWriter: writer}, shard: shard, kept: sharePath(t, tree, shard)}
	l.uncommitted.Add(share)
	return share, nil
}

// shareOutput is a share that is being written.
type shareOutput struct {
	treeOutput
	shard int
	kept  string // its path once it is complete
}

func (s *shareOutput) Discard() { s.local.discard(s) }

func (s *shareOutput) Keep() (Share, error) {
	if !s.local.uncommitted.Take(s) {
		return Share{}, failed("write", s.path, errNotPending)
	}
	if err := s.keep(); err != nil {
		s.drop()
		return Share{}, err
	}
	return Share{Shard: s.shard, Files: s.files, Bytes: s.bytes}, nil
}

func (s *shareOutput) keep() error {
	l := s.local
	listing, err := s.complete()
	if err != nil {
		return err
	}
	err = l.try("write", s.path, func() error {
		return os.WriteFile(keyPath(s.staging, shareStamp), []byte(listing.Version()), 0o666)
	})
	if err == nil && l.options.Sync {
		err = l.syncTrees([]*folderWriter{s.folderWriter})[0]
	}
	if err != nil {
		return err
	}
	err = l.renameTree(s.path, s.staging, s.kept)
	if _, errKept := os.Lstat(s.kept); err != nil && errKept == nil { // the shard has run before
		m := move{path: s.path, from: s.staging, to: s.kept}
		err = l.replaceTree(&m)
		l.dispose(m.garbage)
	}
	if err != nil || !l.options.Sync {
		return err
	}
	return l.syncFolder(folderOf(s.kept))
}

var errShareLost = errors.New("are missing or have changed; run that shard again")

// HasShare implements TreeStore.
func (l *Local) HasShare(ctx context.Context, tree SharedFile, share Share) (bool, error) {
	t, err := l.locateTree(tree.Output)
	if err != nil {
		return false, failed("stat", tree.Output, err)
	}
	err = l.walkShare(ctx, t, tree, share, func(walked) error { return nil })
	if errors.Is(err, errShareLost) {
		return false, nil
	}
	return err == nil, err
}

// JoinShares implements TreeStore. The shares stay, so a commit that fails can be tried again.
func (l *Local) JoinShares(ctx context.Context, tree SharedFile, shares []Share) (PendingTree, error) {
	out, err := l.newTreeOutput(ctx, tree.Output)
	if err != nil {
		return nil, err
	}
	for _, share := range shares {
		if err := l.walkShare(ctx, out.target, tree, share, out.adopt); err != nil {
			out.Discard()
			return nil, err
		}
	}
	return out, nil
}

// walkShare visits the files of a share. It fails with errShareLost unless they are as the shard left them.
func (l *Local) walkShare(ctx context.Context, t target, tree SharedFile, share Share, visit func(walked) error) error {
	root := sharePath(t, tree, share.Shard)
	lost := failed("read", tree.Output, fmt.Errorf("the files of shard %d %w", share.Shard, errShareLost))
	var stamp []byte
	err := l.try("read", tree.Output, func() (err error) {
		stamp, err = os.ReadFile(keyPath(root, shareStamp))
		return err
	})
	if isMissing(err) {
		return lost
	}
	if err != nil {
		return err
	}
	var listing Listing
	files := walk{ctx: ctx, local: l, path: tree.Output, visit: func(found walked) error {
		if found.key == shareStamp || found.state.mode.IsDir() {
			return nil
		}
		listing.addWritten(found)
		return visit(found)
	}}
	if err := files.all(root); err != nil {
		return err
	}
	if listing.Version() != string(stamp) || listing.Check(share.Files, share.Bytes) != nil {
		return lost
	}
	return nil
}

// adopt adds a file of a share as a hard link, or as a copy if that fails.
func (w *folderWriter) adopt(found walked) error {
	path := keyPath(w.path, found.key)
	err := w.local.try("link", path, func() error {
		return w.add(found.key, func(root *os.File) error { return linkIn(root, found.key, found.dir, found.name) })
	})
	switch {
	case err == nil:
		return w.record(found.state.size, nil)
	case errors.Is(err, fs.ErrExist):
		return failed("link", path, errors.New("two shards wrote this file"))
	}
	source, err := openIn(found.dir, found.name, os.O_RDONLY|unpolled)
	if err != nil {
		return failed("open", path, err)
	}
	defer source.Close() //nolint:errcheck // only read
	file, err := w.Create(found.key)
	if err != nil {
		return err
	}
	_, err = io.CopyN(io.NewOffsetWriter(file, 0), source, found.state.size)
	return errors.Join(failed("write", path, err), file.Close())
}

package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrForeignTree is the cause of the error for a tree that would replace anything but an empty folder or a tree that
// has its label.
var ErrForeignTree = errors.New("tproc did not write what is there, or it has changed since; remove it, or write elsewhere")

// locateTree is locate for a folder, whose path may end in a separator.
func (l *Local) locateTree(path string) (target, error) {
	path = withoutFinalSeparator(path)
	follow := path == withoutFinalSeparator(l.options.WriteThrough)
	return locateBy(path, follow, func(link string) (string, error) {
		next, err := os.Readlink(link)
		return withoutFinalSeparator(next), err
	})
}

func withoutFinalSeparator(path string) string {
	for len(path) > 1 && os.IsPathSeparator(path[len(path)-1]) {
		path = path[:len(path)-1]
	}
	return path
}

// ExistingTree implements TreeStore. A file or a link has no Label, because a tree never replaces one.
func (l *Local) ExistingTree(ctx context.Context, path string) (Existing, error) {
	_, found, err := l.inspectTree(ctx, path)
	return found, err
}

// inspectTree finds the target of a tree, and describes what is there.
func (l *Local) inspectTree(ctx context.Context, path string) (t target, found Existing, err error) {
	locate := func() (t target, err error) {
		err = l.try("stat", path, func() error {
			t, err = l.locateTree(path)
			return err
		})
		return t, err
	}
	for t, err = locate(); err == nil; {
		found, err = l.describeTree(ctx, path, t)
		// What was seen means nothing if another run replaced the tree in the meantime. If so, look again.
		after, errAfter := locate()
		if errAfter == nil && after.old.inode == t.old.inode {
			break
		}
		t, err = after, errAfter
	}
	return t, found, err
}

func (l *Local) describeTree(ctx context.Context, path string, t target) (Existing, error) {
	found := t.describe()
	found.Label = ""
	found.IsDir = false
	if !t.old.mode.IsDir() {
		return found, nil
	}
	anything := walk{ctx: ctx, local: l, path: path, visit: func(walked) error { return fs.SkipAll }}
	if err := anything.all(t.path); err != fs.SkipAll {
		return Existing{}, err
	}
	found.Entry = Entry{Identity: t.old.identity()}
	found.WriteProtected = t.old.mode&0o222 == 0 || !mayWrite(t.path)
	labels := storedLabels(t.path)
	if len(labels) == 0 { // this spares a walk of somebody else's folder
		return found, nil
	}
	listing, err := l.listWritten(ctx, path, t.path)
	if err != nil {
		return Existing{}, err
	}
	found.Size = listing.Bytes
	found.Version = listing.Version()
	found.Label = listing.LabelIn(labels...)
	return found, nil
}

// findTreeTarget is inspectTree for a tree that is about to be written or published. It fails unless what is there may
// be replaced.
func (l *Local) findTreeTarget(ctx context.Context, path string) (target, Existing, error) {
	t, found, err := l.inspectTree(ctx, path)
	if err != nil {
		return t, found, err
	}
	switch name := filepath.Base(t.path); {
	case l.closed.Load():
		err = fs.ErrClosed
	case name == "." || name == "..":
		err = errors.New("this folder cannot be replaced; name a folder in it")
	case found.Found && found.Label == "":
		err = ErrForeignTree
	case found.WriteProtected:
		err = ErrWriteProtected
	}
	return t, found, failed("create", path, err)
}

package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// ErrNoBytes is the error for a write to a PendingTree itself.
var ErrNoBytes = errors.New("a tree has no bytes of its own")

// ReplacesTrees implements TreeStore.
func (l *Local) ReplacesTrees() bool { return true }

// CreateTree implements TreeStore.
func (l *Local) CreateTree(ctx context.Context, path string) (PendingTree, error) {
	out, err := l.newTreeOutput(ctx, path)
	if err != nil {
		return nil, err
	}
	return out, nil
}

func (l *Local) newTreeOutput(ctx context.Context, path string) (*treeOutput, error) {
	t, _, err := l.findTreeTarget(ctx, path)
	if err != nil {
		return nil, err
	}
	writer, err := l.newFolderWriter(ctx, path, t)
	if err != nil {
		return nil, err
	}
	out := &treeOutput{folderWriter: writer}
	l.uncommitted.Add(out)
	return out, nil
}

// treeOutput is a hidden folder that a commit renames to its target.
type treeOutput struct {
	*folderWriter
	label string
	// stamped is the text for the label file. It is set only if the label could not go in an extended attribute.
	stamped string
}

// PutLast need not wait, because all the files appear at once.
func (t *treeOutput) PutLast(key string, content []byte) error { return t.Put(key, content) }

func (t *treeOutput) Write([]byte) (int, error)          { return 0, failed("write", t.path, ErrNoBytes) }
func (t *treeOutput) WriteAt([]byte, int64) (int, error) { return t.Write(nil) }
func (t *treeOutput) Seekable() bool                     { return false }
func (t *treeOutput) SetLabel(label string)              { t.label = label }
func (t *treeOutput) Discard()                           { t.local.discard(t) }

func (t *treeOutput) finish() error {
	listing, err := t.complete()
	if err != nil || t.label == "" {
		return err
	}
	root, err := t.root.reopen()
	if err != nil {
		return failed("write", t.path, err)
	}
	defer root.Close() //nolint:errcheck // only read
	if stamped := listing.Stamp(t.label); t.local.setAttribute(root, stamped) != nil {
		t.stamped = stamped
	}
	return nil
}

// publishTree looks at the target once more, because the user may have put files there during the run.
func (l *Local) publishTree(out *treeOutput, noReplace bool) (move, error) {
	t, found, err := l.findTreeTarget(context.WithoutCancel(out.ctx), out.path)
	switch {
	case noReplace && found.Found:
		return move{}, failed("rename", out.path, fs.ErrExist)
	case err != nil:
		return move{}, err
	case t.path != out.target.path:
		return move{}, failed("rename", out.path, errors.New("the link was changed during the run"))
	}
	if out.stamped != "" {
		// Without a label, a later run at worst refuses to replace the tree.
		_ = l.writeLabels(t.path, out.stamped, " "+found.Version)
	}
	m := move{path: out.path, from: out.staging, to: t.path}
	if t.exists() {
		err = l.replaceTree(&m)
	} else {
		err = l.renameTree(m.path, m.from, m.to)
	}
	return m, err
}

// renameTree cannot destroy anything: no system renames a folder over one that has files.
func (l *Local) renameTree(path, from, to string) error {
	return l.try("rename", path, func() error { return rename(from, to) })
}

// replaceTree puts the folder m.from in the place of the folder m.to, and records in m how to undo that.
func (l *Local) replaceTree(m *move) error {
	err := l.try("rename", m.path, func() error {
		m.swapped = l.swap(m.from, m.to) == nil
		return nil
	})
	if err != nil {
		return err
	}
	if m.swapped {
		m.garbage = doomed{temporary: m.from, path: m.path}
		return nil
	}
	if m.aside, err = l.folders.temporaryTreeIn(folderOf(m.to)); err != nil {
		return failed("rename", m.path, err)
	}
	if err := l.renameTree(m.path, m.to, m.aside); err != nil {
		return err
	}
	if err = l.renameTree(m.path, m.from, m.to); err == nil {
		m.garbage = doomed{temporary: m.aside, path: m.path}
		return nil
	}
	if l.renameTree(m.path, m.aside, m.to) != nil {
		return fmt.Errorf("%w; what was there is in %s until the next run", err, m.aside)
	}
	return err
}

// removeTemporary removes one of tproc's hidden files. Only a name that is meant for a tree is removed with all that
// is in it.
func removeTemporary(path string) error {
	if isHiddenTree(path) {
		return os.RemoveAll(path)
	}
	return os.Remove(path)
}

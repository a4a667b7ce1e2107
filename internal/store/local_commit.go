package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
)

var errNotPending = errors.New("the output was already committed or discarded, or belongs to another store")

// commit is the state of one call to Commit.
type commit struct {
	steps   []Step
	done    func(error)
	outputs []localPending // by step; nil for a step that publishes nothing
	moves   []move         // the changes made so far, in order
	err     error
}

// move records a rename that a commit has made, with what is needed to undo it.
type move struct {
	path     string // as the user wrote it
	from, to string
	// swapped means that the two files were exchanged, so the replaced file is now at from. Otherwise backup is a hard
	// link to the replaced file, or empty if there is none.
	swapped bool
	backup  string
	aside   string // where a replaced tree was moved to, if it could not be exchanged
	lost    bool   // the replaced file could not be backed up, so the move cannot be undone
	garbage doomed
}

// doomed is a temporary file to remove. Errors name path, which is the output that it belongs to.
type doomed struct {
	temporary, path string
	size            int64
}

// Commit implements Store. Without Sync, done is called before Commit returns; with Sync, it is called later from
// another goroutine. Once Commit has returned, cancelling ctx no longer stops the commit.
func (l *Local) Commit(ctx context.Context, steps []Step, done func(error)) {
	c := &commit{steps: slices.Clone(steps), done: done, outputs: make([]localPending, len(steps)), err: context.Cause(ctx)}
	if l.closed.Load() {
		c.fail(fs.ErrClosed)
	}
	for i, step := range steps {
		if step.Publish == nil {
			continue
		}
		output, ok := step.Publish.(localPending)
		if !ok || !l.uncommitted.Take(output) {
			step.Publish.Discard()
			c.fail(errNotPending)
			continue
		}
		c.outputs[i] = output
		if c.err == nil {
			c.fail(output.finish())
		}
	}
	if l.options.Sync && c.err == nil {
		l.enqueue(c)
		return
	}
	for i := range steps {
		l.take(c, i)
	}
	l.conclude(c)
	done(c.err)
}

func (c *commit) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// take carries out step i, unless the commit has already failed. It reports whether the step changed a folder.
func (l *Local) take(c *commit, i int) bool {
	if c.err != nil {
		return false
	}
	if c.err = l.lock.Load().Check(); c.err != nil {
		return false
	}
	var m move
	switch output := c.outputs[i].(type) {
	case nil:
		m, c.err = l.moveExisting(c.steps[i])
	case *fileOutput:
		_ = l.writeLabelFile(c, i, output) // without a label, a later run at worst redoes the file or refuses to replace it
		m, c.err = l.publish(output, c.steps[i].NoReplace)
	case *treeOutput:
		m, c.err = l.publishTree(output, c.steps[i].NoReplace)
	}
	if c.err != nil || m.to == "" {
		l.dispose(m.garbage)
		return false
	}
	c.moves = append(c.moves, m)
	return true
}

func (l *Local) publish(file *fileOutput, noReplace bool) (move, error) {
	m := move{path: file.path, from: file.staging, to: file.target.path}
	if err := file.handle.close(); err != nil {
		return m, failed("write", file.path, err)
	}
	err := l.try("rename", m.path, func() error {
		if noReplace {
			return renameToNew(m.from, m.to)
		}
		return l.replace(&m, true)
	})
	return m, err
}

// renameToNew is a rename that fails if the new name is taken.
func renameToNew(from, to string) error {
	err := os.Link(from, to)
	if err == nil {
		return os.Remove(from)
	}
	// On a file system without hard links, checking first is the best that can be done.
	if _, err := os.Lstat(to); !isMissing(err) {
		return cmp.Or(err, fs.ErrExist)
	}
	return rename(from, to)
}

// moveExisting renames a path, or removes it by a rename that can be undone.
func (l *Local) moveExisting(step Step) (m move, err error) {
	info, err := os.Lstat(step.Path)
	if isMissing(err) {
		return m, nil
	}
	if err != nil {
		return m, failed("stat", step.Path, err)
	}
	m = move{path: step.Path, from: step.Path, to: step.RenameTo}
	if m.to != "" {
		err = l.try("rename", m.path, func() error { return l.replace(&m, false) })
		return m, err
	}
	err = l.try("remove", m.path, func() error {
		if info.IsDir() {
			return errIsFolder
		}
		if isReadOnly(info.Mode()) {
			return ErrWriteProtected
		}
		if m.to, err = l.folders.temporaryIn(folderOf(m.from)); err != nil {
			return err
		}
		m.garbage = doomed{m.to, m.path, info.Size()}
		return os.Rename(m.from, m.to)
	})
	if isMissing(err) { // another run has just removed it
		return move{}, nil
	}
	return m, err
}

// replace renames m.from to m.to, and records in m how to restore the file that was there.
func (l *Local) replace(m *move, maySwap bool) error {
	old, err := os.Lstat(m.to)
	switch {
	case isMissing(err):
		return rename(m.from, m.to)
	case err != nil:
		return err
	case old.IsDir():
		return errIsFolder
	case isReadOnly(old.Mode()):
		return ErrWriteProtected
	case maySwap && swap(m.from, m.to) == nil:
		m.swapped = true
		m.garbage = doomed{m.from, m.path, old.Size()}
		return nil
	}
	backup, err := l.folders.temporaryIn(folderOf(m.to))
	if err != nil {
		return err
	}
	if m.lost = os.Link(m.to, backup) != nil; !m.lost {
		m.backup = backup
		m.garbage = doomed{backup, m.path, old.Size()}
	}
	return rename(m.from, m.to)
}

// conclude undoes the commit if it failed, and in either case removes its temporary files.
func (l *Local) conclude(c *commit) {
	if c.err != nil {
		// Undo in reverse order and stop at the first failure. What is left is then a state that killing the process
		// could have left too, and readers already cope with those.
		for _, m := range slices.Backward(c.moves) {
			if m.lost || l.lock.Load().Check() != nil || l.try("rename", m.path, m.undo) != nil {
				break
			}
			if l.options.Sync {
				_ = l.syncFolder(folderOf(m.to)) // the commit has its error already
			}
		}
		for _, output := range c.outputs {
			if output != nil {
				output.drop()
			}
		}
	}
	for _, m := range c.moves {
		l.dispose(m.garbage)
	}
}

func (m move) undo() error {
	if m.swapped {
		return swap(m.from, m.to)
	}
	if m.aside != "" {
		if err := rename(m.to, m.from); err != nil {
			return err
		}
		return rename(m.aside, m.to)
	}
	if m.backup == "" {
		return rename(m.to, m.from)
	}
	if err := os.Link(m.to, m.from); err != nil { // link rather than rename, so that m.to exists at every moment
		return err
	}
	return rename(m.backup, m.to)
}

// dispose removes a temporary file. A large one is removed in the background, because freeing its blocks is slow.
func (l *Local) dispose(file doomed) {
	const large = 16 << 20
	switch {
	case file.temporary == "":
	case file.size >= large:
		file.size = 0
		l.background.Go(func() { l.dispose(file) })
	case l.unlink(file) != nil:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.litter = append(l.litter, file)
	}
}

func (l *Local) unlink(file doomed) error {
	err := l.try("remove", file.path, func() error { return removeTemporary(file.temporary) })
	if isMissing(err) {
		return nil
	}
	return err
}

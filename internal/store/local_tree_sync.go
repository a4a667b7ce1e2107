package store

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sync/errgroup"
)

// syncTrees puts complete folders on disk, and returns the error of each. It syncs each file system once, unless there
// are so few files that it is better not to wait for what other programs wrote.
func (l *Local) syncTrees(trees []*folderWriter) []error {
	var files int64
	for _, w := range trees {
		files += w.files
	}
	errs := make([]error, len(trees))
	outcomes := map[uint64]error{} // by device
	for i, w := range trees {
		err := errors.ErrUnsupported
		if files > parallelSyncs {
			err = w.syncFileSystem(outcomes)
		}
		if errors.Is(err, errors.ErrUnsupported) {
			err = w.syncEachFile()
		}
		errs[i] = err
	}
	return errs
}

// syncFileSystem uses the outcome that is known for the folder's device, or else adds it.
func (w *folderWriter) syncFileSystem(outcomes map[uint64]error) error {
	state, err := stateOfPath(w.staging)
	if err != nil {
		return failed("sync", w.path, err)
	}
	if _, known := outcomes[state.device]; !known {
		outcomes[state.device] = w.local.try("sync", w.path, func() error { return syncFileSystem(w.staging) })
	}
	return failed("sync", w.path, outcomes[state.device])
}

func (w *folderWriter) syncEachFile() error {
	root, err := w.root.reopen()
	if err != nil {
		return failed("sync", w.path, err)
	}
	defer root.Close() //nolint:errcheck // only read
	group, ctx := errgroup.WithContext(context.WithoutCancel(w.ctx))
	group.SetLimit(parallelSyncs)
	files := walk{ctx: ctx, local: w.local, path: w.path, visit: func(found walked) error {
		group.Go(func() error { return w.syncOne(root, found) })
		return nil
	}}
	errWalk := files.all(w.staging)
	if err := group.Wait(); err != nil {
		return err
	}
	if errWalk != nil {
		return errWalk
	}
	return w.local.try("sync", w.path, func() error { return syncNames(w.staging) })
}

func (w *folderWriter) syncOne(root *os.File, found walked) error {
	return w.local.try("sync", keyPath(w.path, found.key), func() error { return syncIn(root, found.key, found.state.mode) })
}

package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path/filepath"
)

// Shared is an output that several processes fill at once, each its own ranges. Committing it
// publishes it. Discard, or a failed commit, leaves it in place, for it holds the work of others.
type Shared interface {
	Pending
	io.ReaderAt
	// Keep puts this process's writes on disk and closes the file, which stays unpublished.
	Keep() error
	// Created reports that the file was not there before, so that it holds nobody's work.
	Created() bool
	// Staging is the path of the hidden file. A Step that removes it gives up everybody's work.
	Staging() string
}

// OpenShared opens the hidden file of size bytes beside path that key names, and makes it if it is
// missing. Unlike other temporary files, it outlives the run and no later run clears it.
func (l *Local) OpenShared(ctx context.Context, path, key string, size int64) (Shared, error) {
	target, err := l.findTarget(ctx, path)
	if err != nil {
		return nil, err
	}
	if target.special || size < 0 {
		return nil, failed("create", path, errors.New("only a regular file of known size can be written by several processes"))
	}
	folder := folderOf(target.path)
	if _, err := l.folders.enter(folder); err != nil {
		return nil, failed("create", path, err)
	}
	name := sha256.Sum256(fmt.Appendf(nil, "%q %q %d", filepath.Base(target.path), key, size))
	out := l.newFileOutput(path, target, fmt.Sprintf("%s%s%x.shared", folder, temporaryPrefix, name[:16]), size)
	out.shared = true
	if err := out.start(); err != nil {
		out.shared = false // if made here, it would keep whatever space it got
		out.drop()
		return nil, err
	}
	l.track(out)
	return sharedOutput{out}, nil
}

type sharedOutput struct{ *fileOutput }

func (s sharedOutput) Created() bool   { return s.created }
func (s sharedOutput) Staging() string { return s.staging }

func (s sharedOutput) ReadAt(p []byte, offset int64) (int, error) {
	return s.local.readAt(&s.handle, s.path, s.reserved, p, offset)
}

func (s sharedOutput) Keep() error {
	if !s.local.untrack(s.fileOutput) {
		return failed("write", s.path, errNotPending)
	}
	defer s.drop()
	if err := s.finish(); err != nil || !s.local.options.Sync {
		return err
	}
	if err := s.sync(); err != nil {
		return err
	}
	return s.local.syncFolder(folderOf(s.staging))
}

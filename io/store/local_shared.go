package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// The file that several processes fill for an output is .tproc-NAME-KEY.shared beside it, with hashes for NAME and KEY.
// Unlike other temporary files it outlives the run, and only DropShared removes it.
const sharedSuffix = ".shared"

// Shared is a hidden file that several processes fill at once, each its own ranges.
type Shared interface {
	io.WriterAt
	// Keep puts this process's writes on disk and closes the file.
	Keep() error
	// Discard closes the file. It stays, for it holds the work of others.
	Discard()
}

func sharedPrefix(t target) string {
	name := sha256.Sum256([]byte(filepath.Base(t.path)))
	return fmt.Sprintf("%s%x", temporaryPrefix, name[:12])
}

func (l *Local) findShared(ctx context.Context, path, key string) (t target, shared string, err error) {
	if t, err = l.findTarget(ctx, path); err == nil && t.special {
		err = failed("create", path, errors.New("only a regular file can be written by several processes"))
	}
	version := sha256.Sum256([]byte(key))
	return t, fmt.Sprintf("%s%s-%x%s", folderOf(t.path), sharedPrefix(t), version[:12], sharedSuffix), err
}

// SharedPath names the file that OpenShared opens.
func (l *Local) SharedPath(ctx context.Context, path, key string) (string, error) {
	_, shared, err := l.findShared(ctx, path, key)
	return shared, err
}

// OpenShared opens the shared file that key names for the output at path, and makes it, of size bytes, if it is missing.
func (l *Local) OpenShared(ctx context.Context, path, key string, size int64) (Shared, error) {
	target, shared, err := l.findShared(ctx, path, key)
	if err != nil {
		return nil, err
	}
	if _, err := l.folders.enter(folderOf(shared)); err != nil {
		return nil, failed("create", path, err)
	}
	out := l.newFileOutput(path, target, shared, size)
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

// CreateFrom starts an output that is a second name for a shared file. So whatever becomes of
// the commit, the shared file is there for another try.
func (l *Local) CreateFrom(ctx context.Context, path, shared string) (Pending, error) {
	target, err := l.findTarget(ctx, path)
	if err != nil {
		return nil, err
	}
	temporary, err := l.folders.temporaryIn(folderOf(target.path))
	if err == nil {
		err = l.try("open", path, func() error { return os.Link(shared, temporary) })
	}
	if err != nil {
		return nil, failed("create", path, err)
	}
	out := l.newFileOutput(path, target, temporary, 0)
	out.opened, out.created = true, true
	l.track(out)
	return out, nil
}

// DropShared removes the shared files of outputs, whatever their keys.
func (l *Local) DropShared(paths []string) error {
	owners := map[string]map[string]string{} // paths, by folder and prefix
	for _, path := range paths {
		if t, err := followLinks(path); err == nil && !t.special {
			folder := folderOf(t.path)
			if owners[folder] == nil {
				owners[folder] = map[string]string{}
			}
			owners[folder][sharedPrefix(t)] = path
		}
	}
	for folder, byPrefix := range owners {
		entries, err := os.ReadDir(folder)
		if err != nil && !isMissing(err) {
			return failed("list", folder, err)
		}
		for _, entry := range entries {
			name := entry.Name()
			path, owned := byPrefix[name[:max(0, strings.LastIndexByte(name, '-'))]]
			if owned && strings.HasSuffix(name, sharedSuffix) {
				if err := l.unlink(doomed{temporary: folder + name, path: path}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

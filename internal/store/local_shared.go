package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A shared file is an output that several processes fill at once, as the shards of a cluster run do. It is named
// .tproc-NAME-KEY.shared, in the output's folder, where NAME and KEY are hashes. Unlike other temporary files it
// outlives the run, and only DropShared removes it.
//
// A published file must never change, even if a suspended process wakes up and goes on writing. So each writer holds
// its own hard link to the file, and the file is sealed before it is published: it is renamed to end in .sealed. After
// that no new writer can find it, and its link count tells whether an old writer still has it.
const (
	sharedSuffix = ".shared"
	sealedSuffix = ".sealed"
)

// Shared is a hidden file that several processes fill at once, each writing different ranges.
type Shared interface {
	io.WriterAt
	// Keep puts this process's writes on disk and closes the file.
	Keep() error
	// Discard closes the file but does not remove it, because it holds the work of other processes.
	Discard()
}

// SharedFile names the shared file of an output.
type SharedFile struct {
	Output string
	Key    string // the same for all the processes that write ranges of one result
}

func isSharedFile(name string) bool {
	return strings.HasSuffix(name, sharedSuffix) || strings.HasSuffix(name, sealedSuffix)
}

func sharedPrefix(t target) string {
	name := sha256.Sum256([]byte(filepath.Base(t.path)))
	return fmt.Sprintf("%s%x", temporaryPrefix, name[:12])
}

// findShared returns the output's target, and the path of its shared file without the suffix.
func (l *Local) findShared(ctx context.Context, s SharedFile) (t target, stem string, err error) {
	if t, err = l.findTarget(ctx, s.Output); err != nil {
		return t, "", err
	}
	if t.special {
		return t, "", failed("create", s.Output, errors.New("only a regular file can be written by several processes"))
	}
	return t, sharedStem(t, s.Key), nil
}

func sharedStem(t target, key string) string {
	version := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%s%s-%x", folderOf(t.path), sharedPrefix(t), version[:12])
}

// OpenShared opens a shared file for writing. If the file is missing or sealed, it creates a new one of size bytes.
func (l *Local) OpenShared(ctx context.Context, s SharedFile, size int64) (Shared, error) {
	target, stem, err := l.findShared(ctx, s)
	if err != nil {
		return nil, err
	}
	own, err := l.folders.temporaryIn(folderOf(stem))
	if err != nil {
		return nil, failed("create", s.Output, err)
	}
	out := l.newFileOutput(s.Output, target, own, size)
	out.shared = true
	made := false
	err = l.try("open", s.Output, func() (err error) {
		made, err = joinShared(stem+sharedSuffix, own, target.startingMode())
		return err
	})
	if err == nil {
		out.created = true
		err = out.start()
	}
	if err != nil {
		out.drop()
		if made { // otherwise it would keep the disk space that it did get
			l.dispose(doomed{temporary: stem + sharedSuffix, path: s.Output})
		}
		return nil, err
	}
	l.uncommitted.Add(out)
	return sharedOutput{out}, nil
}

// joinShared makes own a hard link to the shared file, and reports whether it had to make that file.
func joinShared(shared, own string, mode fs.FileMode) (made bool, err error) {
	for {
		file, err := os.OpenFile(shared, os.O_WRONLY|os.O_CREATE|os.O_EXCL|unpolled, mode)
		if made = err == nil; made {
			err = file.Close()
		}
		if err == nil || errors.Is(err, fs.ErrExist) {
			if err = os.Link(shared, own); isMissing(err) {
				continue
			}
		}
		if err != nil {
			return made, err
		}
		// If the file was sealed in the meantime, the sealer may have counted the links before this one was made. So
		// check that it is still the shared file, and start again if not.
		same, err := isSameFile(shared, own)
		if same {
			return made, nil
		}
		if err := errors.Join(err, os.Remove(own)); err != nil {
			return made, err
		}
	}
}

func isSameFile(a, b string) (bool, error) {
	first, errFirst := os.Lstat(a)
	second, errSecond := os.Lstat(b)
	if isMissing(errFirst) || isMissing(errSecond) {
		return false, nil
	}
	err := errors.Join(errFirst, errSecond)
	return err == nil && os.SameFile(first, second), err
}

type sharedOutput struct{ *fileOutput }

func (s sharedOutput) Keep() error {
	if !s.local.uncommitted.Take(s.fileOutput) {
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

// isSealed reports whether a sealed file exists and can still be used. If it was published as a hard link and the user
// then edited the output in place, it has changed too, and isSealed removes it.
func isSealed(t target, stem string) (bool, error) {
	sealed := stem + sealedSuffix
	published, err := isSameFile(sealed, t.path)
	if err != nil {
		return false, err
	}
	if published && labelOf(t.path, t.old) == "" {
		return false, os.Remove(sealed)
	}
	if _, err = os.Lstat(sealed); isMissing(err) {
		return false, nil
	}
	return err == nil, err
}

// IsSealed reports whether CreateFrom has sealed the shared file. Later calls to CreateFrom use the same sealed file.
func (l *Local) IsSealed(ctx context.Context, s SharedFile) (bool, error) {
	t, stem, err := l.findShared(ctx, s)
	if err != nil {
		return false, err
	}
	sealed, err := isSealed(t, stem)
	return sealed, failed("stat", s.Output, err)
}

// ReadShared reads from the file that CreateFrom would take. A missing one gives an error that is fs.ErrNotExist.
func (l *Local) ReadShared(ctx context.Context, s SharedFile, p []byte, offset int64) error {
	t, stem, err := l.findShared(ctx, s)
	if err != nil {
		return err
	}
	return l.try("read", s.Output, func() error {
		path := stem + sharedSuffix
		if sealed, err := isSealed(t, stem); err != nil {
			return err
		} else if sealed {
			path = stem + sealedSuffix
		}
		file, err := os.OpenFile(path, os.O_RDONLY|unpolled, 0)
		if err != nil {
			return err
		}
		defer file.Close() //nolint:errcheck // only read
		_, err = file.ReadAt(p, offset)
		return err
	})
}

// CreateFrom seals a shared file, and starts an output at path with its content. The output is a hard link if no writer
// still has the file, and otherwise a copy. Either way the sealed file stays, so a commit that fails can be tried
// again.
func (l *Local) CreateFrom(ctx context.Context, path string, s SharedFile) (Pending, error) {
	t, stem, err := l.findShared(ctx, s)
	if err != nil {
		return nil, err
	}
	target, err := l.findTarget(ctx, path)
	if err != nil {
		return nil, err
	}
	// This also removes the hard links that dead runs left in the folder, so it must come before the links are counted.
	temporary, err := l.folders.temporaryIn(folderOf(target.path))
	if err != nil {
		return nil, failed("create", path, err)
	}
	out := l.newFileOutput(path, target, temporary, 0)
	err = l.try("open", path, func() error {
		links, err := seal(t, stem)
		if err == nil && links == 1 {
			err = os.Link(stem+sealedSuffix, temporary)
			out.created = err == nil
		}
		return err
	})
	linked := out.created
	if err == nil {
		err = out.start()
	}
	if err == nil && !linked {
		err = out.copyFrom(ctx, stem+sealedSuffix)
	}
	if err != nil {
		out.drop()
		return nil, err
	}
	l.uncommitted.Add(out)
	return out, nil
}

// seal seals the shared file, unless that is already done, and returns its number of hard links.
func seal(t target, stem string) (links uint64, err error) {
	sealed, err := isSealed(t, stem)
	if err == nil && !sealed {
		err = rename(stem+sharedSuffix, stem+sealedSuffix)
	}
	if err != nil {
		return 0, err
	}
	// Opening the file makes an NFS client ask the server for the count, instead of using its cache.
	file, err := os.OpenFile(stem+sealedSuffix, os.O_RDONLY|unpolled, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close() //nolint:errcheck // only read
	return countLinks(file)
}

// copyFrom copies the file at path into the output.
func (f *fileOutput) copyFrom(ctx context.Context, path string) error {
	const stride = 64 << 20 // bytes copied between checks of ctx
	return f.local.try("write", f.path, func() error {
		from, err := os.Open(path)
		if err != nil {
			return err
		}
		defer from.Close() //nolint:errcheck // only read
		return f.handle.use(func(to *os.File) error {
			for ctx.Err() == nil {
				if _, err := io.CopyN(to, from, stride); err == io.EOF {
					return nil
				} else if err != nil {
					return err
				}
			}
			return context.Cause(ctx)
		})
	})
}

// DropShared removes the shared files and the shares of outputs, whatever their keys.
func (l *Local) DropShared(paths []string) error {
	owners := map[string]map[string]string{} // paths, by folder and prefix
	for _, path := range paths {
		t, err := l.locateTree(path)
		if err != nil {
			return failed("stat", path, err)
		}
		folder := folderOf(t.path)
		if owners[folder] == nil {
			owners[folder] = map[string]string{}
		}
		owners[folder][sharedPrefix(t)] = path
	}
	for folder, byPrefix := range owners {
		names, err := hiddenNames(folder)
		if err != nil && !isMissing(err) {
			return failed("list", folder, err)
		}
		for _, name := range names {
			path, owned := byPrefix[name[:strings.LastIndexByte(name, '-')]]
			if owned && (isSharedFile(name) || strings.HasSuffix(name, shareSuffix)) {
				if err := l.unlink(doomed{temporary: folder + name, path: path}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

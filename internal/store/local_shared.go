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

// The file that several processes fill for an output is .tproc-NAME-KEY.shared beside it, with hashes for NAME and KEY.
// Unlike other temporary files it outlives the run, and only DropShared removes it.
//
// A published file must never change, even if a process that was suspended wakes up and goes on writing. So each
// writer has a hard link of its own to the file, and the file is renamed to .sealed before it is published. From
// then on no writer can find it, and its count of links tells whether one still has it.
const (
	sharedSuffix = ".shared"
	sealedSuffix = ".sealed"
)

// Shared is a hidden file that several processes fill at once, each its own ranges.
type Shared interface {
	io.WriterAt
	// Keep puts this process's writes on disk and closes the file.
	Keep() error
	// Discard closes the file. It stays, for it holds the work of others.
	Discard()
}

// SharedFile names the shared file of an output.
type SharedFile struct {
	Output string
	Key    string // is equal for the processes whose parts fit together
}

func isSharedFile(name string) bool {
	return strings.HasSuffix(name, sharedSuffix) || strings.HasSuffix(name, sealedSuffix)
}

func sharedPrefix(t target) string {
	name := sha256.Sum256([]byte(filepath.Base(t.path)))
	return fmt.Sprintf("%s%x", temporaryPrefix, name[:12])
}

// findShared gives the path of a shared file, less its suffix.
func (l *Local) findShared(ctx context.Context, s SharedFile) (t target, stem string, err error) {
	if t, err = l.findTarget(ctx, s.Output); err != nil {
		return t, "", err
	}
	if t.special {
		return t, "", failed("create", s.Output, errors.New("only a regular file can be written by several processes"))
	}
	version := sha256.Sum256([]byte(s.Key))
	return t, fmt.Sprintf("%s%s-%x", folderOf(t.path), sharedPrefix(t), version[:12]), nil
}

// OpenShared opens a shared file, and makes it, of size bytes, if it is missing or sealed.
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
		if made { // it would keep whatever space it got
			l.dispose(doomed{temporary: stem + sharedSuffix, path: s.Output})
		}
		return nil, err
	}
	l.track(out)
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
		// If the file was sealed meanwhile, the new link may have come too late to be counted.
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

// isSealed reports whether a shared file has been sealed, and is still good.
// One that was published and then edited in place is not, and is removed.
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

// IsSealed reports whether CreateFrom has been called for a shared file. It will go on using that one.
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

// CreateFrom seals a shared file, and starts an output at path with its content: as a hard link if nobody
// else has the file, and else as a copy. So whatever becomes of the commit, the file is there for another try.
func (l *Local) CreateFrom(ctx context.Context, path string, s SharedFile) (Pending, error) {
	t, stem, err := l.findShared(ctx, s)
	if err != nil {
		return nil, err
	}
	target, err := l.findTarget(ctx, path)
	if err != nil {
		return nil, err
	}
	// Entering the folder removes the links of dead runs.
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
	l.track(out)
	return out, nil
}

// seal gives the number of names that the sealed file has.
func seal(t target, stem string) (links uint64, err error) {
	sealed, err := isSealed(t, stem)
	if err == nil && !sealed {
		err = rename(stem+sharedSuffix, stem+sealedSuffix)
	}
	if err != nil {
		return 0, err
	}
	// Opening the file makes an NFS client ask the server, and not its cache.
	file, err := os.OpenFile(stem+sealedSuffix, os.O_RDONLY|unpolled, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close() //nolint:errcheck // only read
	return countLinks(file)
}

// copyFrom fills a new output with a file.
func (f *fileOutput) copyFrom(ctx context.Context, path string) error {
	const stride = 64 << 20 // between looks at ctx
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

// DropShared removes the shared files of outputs, whatever their keys.
func (l *Local) DropShared(paths []string) error {
	owners := map[string]map[string]string{} // paths, by folder and prefix
	for _, path := range paths {
		t, err := l.locate(path)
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
			if owned && isSharedFile(name) {
				if err := l.unlink(doomed{temporary: folder + name, path: path}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

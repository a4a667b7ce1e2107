package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// A lock file is .tproc-HOST-RUN.outputs.tmp, in each folder that holds some of the outputs.
// The run's marker beside it shows whether the run is alive.
const lockSuffix = ".outputs" + temporarySuffix

var errSuspended = errors.New("another run of tproc was suspended while it was publishing this; " +
	"resume or end that one, and run again")

// Lock implements Store.
func (l *Local) Lock(ctx context.Context, names []LockName, waiting func(output string)) error {
	files := &localLock{local: l}
	slices.SortFunc(names, func(a, b LockName) int { return strings.Compare(folderOf(a.Name), folderOf(b.Name)) })
	for len(names) > 0 {
		folder, count := folderOf(names[0].Name), 0
		for ; count < len(names) && folderOf(names[count].Name) == folder; count++ {
			names[count].Name = comparableName(names[count].Name)
		}
		files.folders = append(files.folders, lockedFolder{path: folder, list: NewLockList(names[:count])})
		names = names[count:]
	}
	lock, err := AcquireLock(ctx, files, waiting)
	l.lock.Store(lock)
	return err
}

// comparableName is the same for all spellings of a path, among the files of its folder.
func comparableName(path string) string {
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		return strings.ToLower(filepath.Base(path))
	}
	return filepath.Base(path)
}

// localLock implements LockFiles.
type localLock struct {
	local   *Local
	folders []lockedFolder
}

type lockedFolder struct {
	path  string
	list  LockList
	owner string // the lock file's path without lockSuffix; empty until the file is written
}

func (k *localLock) Post(ctx context.Context) (taken string, err error) {
	k.local.folders.touch()
	for i := range k.folders {
		folder := &k.folders[i]
		if err := context.Cause(ctx); err != nil {
			return "", err
		}
		err = k.local.try("lock", folder.path, func() error {
			if err := k.write(folder); err != nil || folder.owner == "" {
				return err
			}
			taken, err = k.findTaken(folder)
			return err
		})
		if errors.Is(err, errSuspended) {
			return "", failed("lock", taken, errSuspended)
		}
		if err != nil || taken != "" {
			return taken, err
		}
	}
	return "", nil
}

func (k *localLock) write(folder *lockedFolder) error {
	if folder.owner != "" {
		return nil
	}
	owner, err := k.local.folders.enter(folder.path)
	if errors.Is(err, fs.ErrPermission) || isMissing(err) || errors.Is(err, syscall.EROFS) {
		return nil // creating the outputs will fail too, and report the reason
	}
	if err != nil {
		return err
	}
	folder.owner = owner
	file, err := os.OpenFile(owner+lockSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL|unpolled, 0o666)
	if err != nil {
		return err
	}
	_ = file.Chmod(0o644) // other users' runs must read it, whatever the umask; it holds only hashes
	_, err = file.Write(folder.list.Bytes())
	return errors.Join(err, file.Close())
}

// findTaken returns one of this run's outputs in folder that another live run has locked, or "" if there is none. It
// removes the lock files of dead runs that list any of those outputs.
func (k *localLock) findTaken(folder *lockedFolder) (string, error) {
	names, err := hiddenNames(folder.path)
	if errors.Is(err, fs.ErrPermission) {
		return "", nil // a folder can be writable but not listable
	}
	if err != nil {
		return "", err
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasSuffix(name, lockSuffix) || k.local.folders.isOwn(name)
	})
	for _, name := range names {
		taken, err := overlapWith(folder.path+name, folder.list)
		if err != nil {
			return "", err
		}
		if taken == "" {
			continue
		}
		run := strings.TrimSuffix(strings.TrimPrefix(name, temporaryPrefix), lockSuffix)
		switch state, err := stateOfRun(folder.path, run); {
		case err != nil:
			return "", err
		case state == runSuspended:
			return taken, errSuspended // taking over is unsafe: it would continue its commit when it wakes
		case state == runAlive:
			return taken, nil
		}
		_ = os.Remove(folder.path + name) // a dead run's lock blocks nobody, even if it stays
	}
	return "", nil
}

func overlapWith(path string, list LockList) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unpolled, 0)
	if isMissing(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // only read
	return list.Overlap(file)
}

func (k *localLock) Renew(context.Context) error {
	k.local.folders.touch()
	return nil
}

func (k *localLock) Intact(context.Context) (bool, error) {
	for _, folder := range k.folders {
		if folder.owner == "" {
			continue
		}
		_, err := os.Lstat(folder.owner + lockSuffix)
		if isMissing(err) {
			return false, nil
		}
		if err != nil {
			return false, failed("lock", folder.path, err)
		}
	}
	return true, nil
}

func (k *localLock) Remove(context.Context) {
	for i := range k.folders {
		if folder := &k.folders[i]; folder.owner != "" {
			_ = os.Remove(folder.owner + lockSuffix)
			folder.owner = ""
		}
	}
}

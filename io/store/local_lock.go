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
)

// A lock file is .tproc-HOST-RUN.outputs.tmp, in each folder that holds some of the outputs.
// The run's marker beside it shows whether the run is alive.
const lockSuffix = ".outputs" + temporarySuffix

var errSuspended = errors.New("another run of tproc was suspended while it was publishing this; resume or end that one, and run again")

// Lock implements Store.
func (l *Local) Lock(ctx context.Context, paths []string, waiting func(path string)) error {
	files := &localLock{local: l, posted: map[string]string{}}
	lists := map[string]LockList{}
	for _, path := range paths {
		folder, name := folderOf(path), filepath.Base(path)
		if lists[folder] == nil {
			lists[folder] = LockList{}
			files.folders = append(files.folders, lockedFolder{folder, lists[folder]})
		}
		if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
			name = strings.ToLower(name)
		}
		lists[folder].Add(name, path)
	}
	lock, err := AcquireLock(ctx, files, waiting)
	l.lock.Store(lock)
	return err
}

// localLock implements LockFiles.
type localLock struct {
	local   *Local
	folders []lockedFolder
	posted  map[string]string // the paths of the lock files, by their names
}

type lockedFolder struct {
	path string
	list LockList
}

func (k *localLock) Post(ctx context.Context) (taken string, err error) {
	k.local.folders.touch()
	for _, folder := range k.folders {
		if err := context.Cause(ctx); err != nil {
			return "", err
		}
		owner, err := k.local.folders.enter(folder.path)
		if err != nil {
			continue // no output can be made there either, and each says so by itself
		}
		err = k.local.try("lock", folder.path, func() error {
			if err := k.write(owner+lockSuffix, folder.list); err != nil {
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

func (k *localLock) write(path string, list LockList) error {
	name := filepath.Base(path)
	if k.posted[name] != "" {
		return nil
	}
	k.posted[name] = path
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|unpolled, 0o666)
	if err != nil {
		return err
	}
	_ = file.Chmod(0o644) // for other users' runs, whatever the umask; it holds only hashes
	_, err = file.Write(list.Bytes())
	return errors.Join(err, file.Close())
}

// findTaken gives a path in the folder that a live run has locked. It removes the locks on them that dead runs left.
func (k *localLock) findTaken(folder lockedFolder) (string, error) {
	names, err := hiddenNames(folder.path)
	if errors.Is(err, fs.ErrPermission) {
		return "", nil // a folder may take files without showing them
	}
	if err != nil {
		return "", err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, lockSuffix) || k.posted[name] != "" })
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
			return taken, errSuspended // it would go on with its commit when it wakes
		case state == runAlive:
			return taken, nil
		}
		_ = os.Remove(folder.path + name) // it holds nothing back if it stays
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
	for _, path := range k.posted {
		_, err := os.Lstat(path)
		if isMissing(err) {
			return false, nil
		}
		if err != nil {
			return false, failed("lock", folderOf(path), err)
		}
	}
	return true, nil
}

func (k *localLock) Remove(context.Context) {
	for _, path := range k.posted {
		_ = os.Remove(path)
	}
	clear(k.posted)
}

package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Each folder that a run writes in gets a marker, an empty file named .tproc-HOST-RUN.lock. While the run is alive it
// holds a file lock on the marker and refreshes its modification time. The run's temporary files in that folder are
// named .tproc-HOST-RUN.N.tmp, so another run can tell from the marker whether they are abandoned.
//
// Where possible a run's markers are hard links to one file, so that one descriptor locks them all.
const (
	temporaryPrefix = ".tproc-"
	markerSuffix    = ".lock"
	temporarySuffix = ".tmp"
	treeSuffix      = ".tree" + temporarySuffix // of a temporary folder

	// unlockedHost replaces HOST in the name of a marker that is not locked, because the run already has maxLocks
	// open. Other runs then judge it by its age alone.
	unlockedHost = "any"
	maxLocks     = 8

	heartbeat = 5 * time.Minute
)

var thisHost = sync.OnceValue(func() string {
	name, _ := os.Hostname() // an empty name serves too
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(name)))
})

// folders tracks the folders that a run writes in, and its marker in each.
type folders struct {
	mu        sync.Mutex
	run       string            // the run's random id, which is in the names of its hidden files
	owners    map[string]string // by folder: the path of the marker, without markerSuffix
	locks     []*os.File
	originals []string // the markers that are not hard links; refreshing these refreshes all
	made      []string // the folders that this run created, parents first
	unsynced  map[string]bool
	serial    uint64
	timer     *time.Timer
}

// folderOf returns the folder of path with its final separator. Unlike filepath.Dir it keeps "..",
// whose meaning depends on links.
func folderOf(path string) string {
	if folder, _ := filepath.Split(path); folder != "" {
		return folder
	}
	return "." + string(filepath.Separator)
}

func parentOf(folder string) string {
	if trimmed := strings.TrimRight(filepath.ToSlash(folder), "/"); trimmed != "" {
		return folderOf(folder[:len(trimmed)])
	}
	return folder
}

// isOwn reports whether a hidden file is this run's.
func (f *folders) isOwn(name string) bool { return strings.Contains(name, "-"+f.run+"-") }

// temporaryIn returns an unused path in folder.
func (f *folders) temporaryIn(folder string) (string, error) {
	owner, err := f.enter(folder)
	if err != nil {
		return "", err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.serial++
	return owner + "." + strconv.FormatUint(f.serial, 36) + temporarySuffix, nil
}

// temporaryTreeIn is temporaryIn for a folder.
func (f *folders) temporaryTreeIn(folder string) (string, error) {
	path, err := f.temporaryIn(folder)
	if err != nil {
		return "", err
	}
	return strings.TrimSuffix(path, temporarySuffix) + treeSuffix, nil
}

func isHiddenTree(path string) bool {
	return strings.HasSuffix(path, treeSuffix) || strings.HasSuffix(path, shareSuffix)
}

// enter prepares folder for temporary files, the first time it is called for that folder: it removes what dead runs
// left, creates the folder if needed, and puts a marker in it. It returns the marker's path without the suffix, which
// is also the prefix of the temporary files.
func (f *folders) enter(folder string) (owner string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if owner, ok := f.owners[folder]; ok {
		return owner, nil
	}
	ClearAbandoned(folder)
	// Retry, because another run may remove the folder while it is empty, or the marker before it is locked.
	for range 8 {
		if owner, err = f.mark(folder); !isMissing(err) {
			break
		}
		if err := f.make(folder); err != nil && !isMissing(err) {
			return "", err
		}
	}
	if err != nil {
		return "", err
	}
	if f.owners == nil {
		f.owners = map[string]string{}
		f.timer = time.AfterFunc(heartbeat, f.beat)
	}
	f.owners[folder] = owner
	return owner, nil
}

func (f *folders) make(folder string) error {
	err := os.Mkdir(folder, 0o777)
	if parent := parentOf(folder); isMissing(err) && parent != folder {
		if err = f.make(parent); err == nil {
			err = os.Mkdir(folder, 0o777)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err == nil {
		if f.unsynced == nil {
			f.unsynced = map[string]bool{}
		}
		f.made = append(f.made, folder)
		f.unsynced[folder] = true
	}
	return err
}

// mark creates this run's marker in folder, and returns its path without the suffix.
func (f *folders) mark(folder string) (owner string, err error) {
	// A folder may be entered under two spellings, so each marker has a number of its own.
	f.serial++
	name := func(host string) string {
		return folder + temporaryPrefix + host + "-" + f.run + "-" + strconv.FormatUint(f.serial, 36)
	}
	owner = name(thisHost())
	for _, lock := range slices.Backward(f.locks) {
		if os.Link(lock.Name(), owner+markerSuffix) == nil {
			return owner, nil
		}
	}
	locked := len(f.locks) < maxLocks
	if !locked {
		owner = name(unlockedHost)
	}
	marker, err := os.OpenFile(owner+markerSuffix, os.O_RDWR|os.O_CREATE|os.O_EXCL|unpolled, 0o666)
	if err != nil {
		return "", err
	}
	if locked {
		_ = lockExclusive(marker) // if the file system has no locks, ClearAbandoned cannot take one either
		_, err = os.Lstat(marker.Name())
	}
	if locked && err == nil {
		f.locks = append(f.locks, marker)
	} else {
		_ = marker.Close() // it is empty
	}
	if err == nil {
		f.originals = append(f.originals, marker.Name())
	}
	return owner, err
}

func (f *folders) beat() {
	f.touch()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.owners != nil {
		f.timer.Reset(heartbeat)
	}
}

// touch shows other runs that this one is alive.
func (f *folders) touch() {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for _, marker := range f.originals {
		_ = os.Chtimes(marker, now, now) // the next beat tries again
	}
}

// isUnsynced reports whether this run made folder and its parent has not been synced since.
func (f *folders) isUnsynced(folder string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.unsynced[folder]
}

func (f *folders) synced(folder string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.unsynced, folder)
}

// leave removes the markers, and those folders that the run created and that are still empty. Errors are ignored: a
// later run removes any marker that is left.
func (f *folders) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.timer != nil {
		f.timer.Stop()
	}
	for _, lock := range f.locks {
		_ = lock.Close()
	}
	for _, owner := range f.owners {
		_ = os.Remove(owner + markerSuffix)
	}
	for _, folder := range slices.Backward(f.made) {
		_ = os.Remove(folder)
	}
	f.owners, f.locks, f.originals, f.made = nil, nil, nil, nil
}

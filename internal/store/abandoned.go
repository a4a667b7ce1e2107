package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
)

// abandonedAfter is how long a marker from another machine must go untouched before its run's files are removed.
const abandonedAfter = time.Hour

// runState is what a run's marker file says about the run. See folders.go for markers.
type runState int

const (
	runAlive     runState = iota
	runSuspended          // its process exists, but has stopped refreshing the marker
	runDead
)

// hiddenNames lists tproc's own files in a folder.
func hiddenNames(folder string) (hidden []string, err error) {
	dir, err := os.OpenFile(folder, os.O_RDONLY|unpolled, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close() //nolint:errcheck // only read
	for {
		names, err := dir.Readdirnames(1024)
		for _, name := range names {
			if strings.HasPrefix(name, temporaryPrefix) {
				hidden = append(hidden, name)
			}
		}
		if err == io.EOF {
			return hidden, nil
		}
		if err != nil {
			return hidden, err
		}
	}
}

// ClearAbandoned removes the temporary files that dead runs left in folder, whose path must end in a separator. The
// current run does not depend on it, so it reports no errors.
func ClearAbandoned(folder string) {
	names, _ := hiddenNames(folder)
	temporaries := map[string][]string{} // file names, by run
	for _, name := range names {
		run, rest, _ := strings.Cut(name[len(temporaryPrefix):], ".")
		if "."+rest == markerSuffix {
			temporaries[run] = slices.Clip(temporaries[run]) // adds the key, so that a marker without files is removed too
		} else if strings.HasSuffix(rest, temporarySuffix) {
			temporaries[run] = append(temporaries[run], name)
		}
	}
	// A run on another machine that looks dead may only be suspended. Its temporary file may be its hard link to a
	// shared file, which is the only sign that it can still write there. So where a folder has shared files, only this
	// machine's runs are cleared.
	shared := slices.ContainsFunc(names, isSharedFile)
	for run, names := range temporaries {
		if !shared || isOfThisHost(run) {
			clearRun(folder, run, names)
		}
	}
}

func isOfThisHost(run string) bool { return strings.HasPrefix(run, thisHost()+"-") }

func markerPath(folder, run string) string { return folder + temporaryPrefix + run + markerSuffix }

// clearRun removes a run's temporary files and its marker, if the run is dead or has no marker.
func clearRun(folder, run string, temporaries []string) {
	path := markerPath(folder, run)
	marker, err := os.OpenFile(path, os.O_RDONLY|unpolled, 0)
	switch {
	case err == nil:
		defer marker.Close() //nolint:errcheck // only read
		if judgeRun(marker, run, abandonedAfter) != runDead {
			return
		}
	case !isMissing(err):
		return
	}
	for _, name := range temporaries {
		_ = removeTemporary(folder + name)
	}
	if runtime.GOOS == "windows" { // Windows cannot remove an open file
		_ = marker.Close()
	}
	_ = os.Remove(path)
}

// stateOfRun reports the state of a run that has a lock file in folder. Such a run refreshes its marker every few
// seconds, so the short LockExpiry applies.
func stateOfRun(folder, run string) (runState, error) {
	path := markerPath(folder, run)
	marker, err := os.OpenFile(path, os.O_RDONLY|unpolled, 0)
	if err == nil {
		defer marker.Close() //nolint:errcheck // only read
		return judgeRun(marker, run, LockExpiry), nil
	}
	if errors.Is(err, fs.ErrPermission) { // we may not open another user's marker, but can see its age
		var info fs.FileInfo
		info, err = os.Lstat(path)
		if err == nil && time.Since(info.ModTime()) <= LockExpiry {
			return runAlive, nil
		}
	}
	if isMissing(err) {
		err = nil
	}
	return runDead, err
}

// judgeRun works out a run's state from its marker: whether the run still holds a file lock on it, and whether it was
// refreshed within expiry.
//
// It takes a shared lock on marker, which lasts until the caller closes the file. A run that has created its marker but
// not yet locked it looks dead. It then waits for this lock, finds the marker removed, and makes another.
func judgeRun(marker *os.File, run string, expiry time.Duration) runState {
	free, lockErr := tryLockShared(marker)
	// Some network file systems do not share file locks between machines, so a free lock is proof only for a local run.
	if free && isOfThisHost(run) {
		return runDead
	}
	info, err := marker.Stat()
	switch {
	case err != nil || time.Since(info.ModTime()) <= expiry:
		return runAlive
	case lockErr == nil && !free:
		return runSuspended
	}
	return runDead
}

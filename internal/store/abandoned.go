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

// runState is what a marker shows of its run.
type runState int

const (
	runAlive     runState = iota
	runSuspended          // its process exists, and does not touch the marker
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

// ClearAbandoned removes from folder, whose path ends in a separator, what dead runs left. It is a courtesy: it reports no errors.
func ClearAbandoned(folder string) {
	names, _ := hiddenNames(folder)
	temporaries := map[string][]string{} // by run
	for _, name := range names {
		run, rest, _ := strings.Cut(name[len(temporaryPrefix):], ".")
		if "."+rest == markerSuffix {
			temporaries[run] = slices.Clip(temporaries[run]) // lists the run, even with no files
		} else if strings.HasSuffix(rest, temporarySuffix) {
			temporaries[run] = append(temporaries[run], name)
		}
	}
	// A run on another machine may only be suspended, and its link to a shared file shows that it can still write to it.
	shared := slices.ContainsFunc(names, isSharedFile)
	for run, names := range temporaries {
		if !shared || isOfThisHost(run) {
			clearRun(folder, run, names)
		}
	}
}

func isOfThisHost(run string) bool { return strings.HasPrefix(run, thisHost()+"-") }

func markerPath(folder, run string) string { return folder + temporaryPrefix + run + markerSuffix }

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
		_ = os.Remove(folder + name)
	}
	if runtime.GOOS == "windows" { // which removes no open file
		_ = marker.Close()
	}
	_ = os.Remove(path)
}

// stateOfRun judges a run that has a lock file in folder, and so touches its marker often.
func stateOfRun(folder, run string) (runState, error) {
	path := markerPath(folder, run)
	marker, err := os.OpenFile(path, os.O_RDONLY|unpolled, 0)
	if err == nil {
		defer marker.Close() //nolint:errcheck // only read
		return judgeRun(marker, run, LockExpiry), nil
	}
	if errors.Is(err, fs.ErrPermission) { // another user's marker still shows its age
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

// judgeRun takes a marker that has gone untouched for longer than expiry as a sign of trouble.
// It keeps a lock on marker, so that a run that has only just made it waits, and then finds it gone.
func judgeRun(marker *os.File, run string, expiry time.Duration) runState {
	free, lockErr := tryLockShared(marker)
	// Some shared file systems keep each machine's locks apart, so a free lock proves nothing of another machine's run.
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

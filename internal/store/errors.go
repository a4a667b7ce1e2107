package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

var (
	errNotSeekable    = errors.New("this output cannot seek")
	errNegativeOffset = errors.New("negative offset")
	errIsFolder       = errors.New("is a folder")
)

// ErrChanged is the cause of the error for an input that changed while it was in use.
var ErrChanged = errors.New("it changed or was cut short during the run; run again once nothing writes to it")

// failed returns err as an fs.PathError with the user's path, replacing any path that err already has. It returns nil
// if err is nil.
func failed(op, path string, err error) error {
	if err == nil {
		return nil
	}
	err = cause(err)
	if errno, bare := err.(syscall.Errno); bare && isFull(errno) { // if the errno is wrapped, the advice was already added
		err = fmt.Errorf("%w; free some space or write elsewhere", err)
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// NeverMissing returns err, or only its text if it is fs.ErrNotExist. It is for a failure that may be about some other
// missing file, as the cause of a cancellation may be.
func NeverMissing(err error) error {
	if isMissing(err) {
		return errors.New(err.Error())
	}
	return err
}

// cause strips the paths from an error of package os, because they may name temporary files.
func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}

// Package errs gives an error its place, such as a file and a tensor, and says whether the job or the data is at fault.
package errs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// ErrInvalid matches every error that is the job's fault, and not the data's or the system's.
var ErrInvalid = errors.New("invalid pipeline")

// Error is a failure with its place. Fields that do not apply are empty.
type Error struct {
	Origin  string // where the stage was written, such as "pipeline.yaml:4:5"
	File    string
	Tensor  string
	Stage   string
	Invalid bool // the job is at fault; see ErrInvalid
	Err     error
}

func (e *Error) Error() string {
	var text strings.Builder
	tensor := e.Tensor
	if tensor != "" {
		tensor = fmt.Sprintf("tensor %q", tensor)
	}
	for _, place := range []string{e.Origin, e.File, tensor, e.Stage} {
		if place != "" {
			text.WriteString(place + ": ")
		}
	}
	return text.String() + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Is makes the error match ErrInvalid if the job is at fault.
func (e *Error) Is(target error) bool { return target == ErrInvalid && e.Invalid }

// Invalidf formats an error that is the job's fault.
func Invalidf(format string, arguments ...any) error {
	return &Error{Invalid: true, Err: fmt.Errorf(format, arguments...)}
}

// InvalidIn reports that the job is at fault for what went wrong with a file.
func InvalidIn(file string, err error) error { return &Error{File: file, Invalid: true, Err: err} }

// InFile names the file in an error that has none yet. It returns nil for nil.
func InFile(file string, err error) error {
	if err == nil {
		return nil
	}
	placed, ok := errors.AsType[*Error](err)
	if !ok {
		return place(file, err)
	}
	if placed.File != "" || strings.Contains(placed.Err.Error(), file) {
		return placed
	}
	named := *placed
	named.File = file
	return &named
}

func place(file string, err error) *Error {
	failed, ok := errors.AsType[*fs.PathError](err)
	if ok && failed.Path == file && os.IsNotExist(failed) && (failed.Op == "stat" || failed.Op == "open") {
		return &Error{File: file, Err: missingError{failed}}
	}
	if strings.Contains(err.Error(), file) {
		return &Error{Err: err}
	}
	return &Error{File: file, Err: err}
}

// missingError reports a missing file without naming the system call that found it missing.
type missingError struct{ cause error }

func (missingError) Error() string   { return "no such file" }
func (e missingError) Unwrap() error { return e.cause }

// SomeOf quotes the first few of many names, for a message.
func SomeOf(names []string) string {
	const shown = 4
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, fmt.Sprintf("%q", name))
	}
	if len(names) > shown {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(quoted, ", ")
}

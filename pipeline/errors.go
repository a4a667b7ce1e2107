package pipeline

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/tproc/tproc/stages"
)

// ErrInvalid matches, through errors.Is, every error that is the pipeline's fault and not the data's
// or the system's: a wrong axis, say, but not a damaged file.
var ErrInvalid = errors.New("invalid pipeline")

// Error is a failure with its place. Fields that do not apply are empty.
type Error struct {
	Origin  string // where the stage was written
	File    string
	Tensor  string
	Stage   string
	Invalid bool // the pipeline is wrong; see ErrInvalid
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

// Is makes the error match ErrInvalid if it is the pipeline's fault.
func (e *Error) Is(target error) bool { return target == ErrInvalid && e.Invalid }

func invalidf(format string, arguments ...any) error {
	return &Error{Invalid: true, Err: fmt.Errorf(format, arguments...)}
}

// stageError is a fault in a stage's options that shows in no single file.
func stageError(stage stages.Stage, err error) error {
	return &Error{Origin: stage.Selection().Origin, Stage: stage.Name(), Invalid: true, Err: err}
}

// inFile names the file in an error that has none yet.
func inFile(file string, err error) error {
	var placed *Error
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &placed):
		if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == file && os.IsNotExist(failed) && (failed.Op == "stat" || failed.Op == "open") {
			return &Error{File: file, Err: missingError{failed}}
		}
		if strings.Contains(err.Error(), file) {
			file = ""
		}
		return &Error{File: file, Err: err}
	case placed.File == "" && !strings.Contains(placed.Err.Error(), file):
		named := *placed
		named.File = file
		return &named
	}
	return placed
}

// missingError words a missing file without the system call that found it so.
type missingError struct{ cause error }

func (missingError) Error() string   { return "no such file" }
func (e missingError) Unwrap() error { return e.cause }

// invalidIn is inFile for an error that is the pipeline's fault.
func invalidIn(file string, err error) error {
	return &Error{File: file, Invalid: true, Err: err}
}

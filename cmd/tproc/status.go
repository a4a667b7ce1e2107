package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tproc/tproc/pipeline"
)

// Exit statuses.
const (
	statusDone    = 0
	statusFailed  = 1 // the data or the system; for a comparing command, a difference
	statusInvalid = 2 // the command or the pipeline; for a comparing command, any trouble
)

// compares is the annotation of a command that, like diff(1), keeps status 1 for a difference.
const compares = "compares"

// exitStatus is an error that only sets the exit status, for a command that has already printed its report.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// interruption is the cause of a context that a signal cancelled.
type interruption struct{ signal os.Signal }

func (i *interruption) Error() string { return "interrupted" }

// status is 128 plus the signal's number, as in a shell.
func (i *interruption) status() int {
	number, _ := i.signal.(syscall.Signal)
	return 128 + int(number)
}

// usagef returns an error that blames the command line, and so leads to statusInvalid.
func usagef(format string, args ...any) error {
	return &pipeline.Error{Invalid: true, Err: fmt.Errorf(format, args...)}
}

func statusOf(cmd *cobra.Command, err error) int {
	if stop, ok := errors.AsType[*interruption](err); ok {
		return stop.status()
	}
	if _, comparing := cmd.Annotations[compares]; comparing || errors.Is(err, pipeline.ErrInvalid) {
		return statusInvalid
	}
	return statusFailed
}

// errorReport is an error in JSON.
type errorReport struct {
	Message string `json:"message"`
	Origin  string `json:"origin,omitempty"`
	File    string `json:"file,omitempty"`
	Tensor  string `json:"tensor,omitempty"`
	Stage   string `json:"stage,omitempty"`
}

func reportError(err error) errorReport {
	report := errorReport{Message: err.Error()}
	if failure, ok := errors.AsType[*pipeline.Error](err); ok {
		report.Origin, report.File, report.Tensor, report.Stage = failure.Origin, failure.File, failure.Tensor, failure.Stage
	}
	return report
}

// fail reports the error that ended a command, and returns the exit status.
func (c *console) fail(cmd *cobra.Command, err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if c.readerLeft(err) {
		return statusDone
	}
	status := statusOf(cmd, err)
	if c.json {
		_ = c.printJSON(struct {
			Error  errorReport `json:"error"`
			Status int         `json:"status"`
		}{reportError(err), status})
	}
	c.complain(err)
	return status
}

// readerLeft reports whether err is a broken pipe on standard output, as when the output goes to head(1).
func (c *console) readerLeft(err error) bool {
	failure, ok := errors.AsType[*fs.PathError](err)
	if !ok || failure.Path != c.stdout.Name() {
		return false
	}
	if runtime.GOOS == "windows" {
		const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232)
		return errors.Is(err, brokenPipe) || errors.Is(err, noData)
	}
	return errors.Is(err, syscall.EPIPE)
}

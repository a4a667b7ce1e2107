package pipeline

import (
	"github.com/tproc/tproc/internal/cluster"
	"github.com/tproc/tproc/internal/errs"
)

// ErrInvalid matches, through errors.Is, every error that is the pipeline's fault and not the data's
// or the system's: a wrong axis, say, but not a damaged file.
var ErrInvalid = errs.ErrInvalid

// ErrUnfinished matches, through errors.Is, the error of a Finish that needs shards to be run first.
var ErrUnfinished = cluster.ErrUnfinished

// Error is a failure with its place. Its fields are these, and those that do not apply are empty:
//
//	Origin  string // where the stage was written, such as "pipeline.yaml:4:5"
//	File    string
//	Tensor  string
//	Stage   string
//	Invalid bool   // the pipeline is at fault; see ErrInvalid
//	Err     error  // the cause
type Error = errs.Error

package stages

import (
	"errors"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/runner"
)

// Path names a file of any format that a stage reads. It is resolved as the path of a [Parameter] is.
type Path string

// checkLike refuses a pipe, since the file is read anew for each input.
func checkLike(like Path) error {
	if like == "-" {
		return errors.New("like needs a file, and cannot read standard input")
	}
	return nil
}

// loadNamed gives the tensor that has a name in a file that a stage has opened, or nil.
func loadNamed(in *runner.Input, name string) *lazy.Tensor {
	stored := in.Find(name)
	if stored == nil {
		return nil
	}
	return hf.Load(stored, in.Remote)
}

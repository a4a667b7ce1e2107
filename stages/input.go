package stages

import (
	"cmp"
	"fmt"

	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/runner"
)

// Step is what a stage of the caller's own can ask of the run.
type Step struct{ step *runner.Step }

// Open reads the header of a second input: a file of one or more tensors, at a path or URL that is resolved
// as a [Parameter]'s is. Quantized tensors come with their scales, from the file or its sidecar.
// Calling it for each tensor is cheap, since the header is read once for each file processed.
// Like any input, the file may not be an output of the run, and a change to it makes the outputs out of date.
func (s *Step) Open(path string) (*Input, error) {
	opened, err := s.step.Input(path)
	if err != nil {
		return nil, err
	}
	return &Input{path: path, opened: opened}, nil
}

// Input is a file that a stage has opened.
type Input struct {
	path   string
	opened *runner.Input
}

// Names lists the file's tensors. A format without names, such as npy, has one tensor, which is named after the file.
func (in *Input) Names() []string {
	names := make([]string, len(in.opened.Tensors))
	for i, stored := range in.opened.Tensors {
		names[i] = stored.Name
	}
	return names
}

// Tensor gives the tensor that has a name. Each call gives a new Tensor.
func (in *Input) Tensor(name string) (*Tensor, error) {
	stored := in.opened.Find(name)
	if stored == nil {
		return nil, fmt.Errorf("%s has no tensor %q; tproc inspect lists their names", in.path, name)
	}
	t := hf.Load(stored, in.opened.Remote)
	if err := cmp.Or(t.Irregular(), t.CheckComputable()); err != nil {
		return nil, fmt.Errorf("%s: tensor %q: %w", in.path, name, err)
	}
	t.Name = name
	t.Column = nil // it is no column of the file that the stage is working on
	return &Tensor{lazy: t, position: fromAnotherFile}, nil
}

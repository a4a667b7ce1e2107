// Package stages holds the operations of a pipeline, such as Cast, Transpose and Quantize.
//
// A stage checks its options against each tensor's name, type and shape, and says how to compute the new elements.
// It moves no data itself: the pipeline later runs all its stages together, in one pass over the file.
//
// To write a stage of your own, use [Map] for a function of each value, [EachTensor] to change one tensor
// at a time, or [AllTensors] to combine, add or remove tensors.
package stages

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/runner"
)

// Stage is one step of a pipeline.
type Stage interface {
	// Name is the stage's key in a pipeline file, and its name in errors.
	Name() string
	// Selection gives the stage's Scope, which the caller may change before a run.
	Selection() *Scope

	// define checks the options that can be wrong whatever the tensor, and says what the stage does.
	define() (runner.Definition, error)
}

// Scope picks the tensors that a stage takes.
type Scope struct {
	Only []string `yaml:"only" help:"globs for the names of the tensors to take"`
	Skip []string `yaml:"skip" help:"globs for the names of the tensors to leave alone"`
	// Origin says where the stage was written, such as "pipeline.yaml:4:5", for errors.
	Origin string `yaml:"-" json:"-"`
}

// Selection returns s.
func (s *Scope) Selection() *Scope { return s }

// The runner reaches the unexported define through this function, so that no internal type shows in the API.
func init() {
	runner.Register(func(named runner.Stage) (runner.Declaration, error) {
		stage := named.(Stage)
		scope := stage.Selection()
		definition, err := stage.define()
		return runner.Declaration{
			Definition: definition, Only: scope.Only, Skip: scope.Skip, Origin: scope.Origin,
			Options: func() []string { return spellOptions(stage) },
		}, err
	})
}

// oneOf checks an option that has a fixed list of values. Package spec has done so already for a pipeline file.
func oneOf[T interface {
	~string
	Choices() []string
}](name string, value T) error {
	if value == "" || slices.Contains(value.Choices(), string(value)) {
		return nil
	}
	return fmt.Errorf("%s is %q; use one of %s", name, string(value), strings.Join(value.Choices(), ", "))
}

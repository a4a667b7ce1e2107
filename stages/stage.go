// Package stages holds the operations of a pipeline. A stage checks its options against a tensor's
// description and adds to the recipe for its elements. It moves no data and knows no file format.
package stages

import (
	"sync/atomic"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// Stage is one step of a pipeline. To write your own, embed Scope, or use Map.
type Stage interface {
	// Name is the stage's key in a pipeline file.
	Name() string
	// Selection gives the stage's embedded Scope.
	Selection() *Scope
	// Apply changes one tensor that the stage has taken. It may be called from many goroutines.
	Apply(step *Step, t *Tensor) error
}

// checker is a stage whose options can be wrong whatever the tensor.
type checker interface{ check() error }

// chooser is a stage that, without Only, takes just some of several tensors.
type chooser interface{ prefers(t *Tensor) bool }

// rowPicker is a stage that may pick rows and do nothing else. It then keeps tensors of any kind paired.
type rowPicker interface{ picksOnlyRows(rank int) bool }

// describer is a stage that works on a tensor's name, type or shape, and never on its elements.
type describer interface{ onlyDescribes() }

// singler is a stage whose own options can single out a column, as Only does.
type singler interface {
	singlesOut(name string, quantized bool) bool
}

// planner is a stage that must see a whole file before it takes any of its tensors.
type planner interface {
	// plan gives the stage to apply to this file.
	plan(step *Step) (Stage, error)
}

// Step is one stage at work on one file.
type Step struct {
	File *File
	// Load opens the .npy file of a Parameter.
	Load func(path string) (engine.Array, error)
	// Locate adds the file, stage and tensor to an error that will only show when the data is read.
	Locate func(stage Stage, tensor string, err error) error

	stage   Stage
	clamped *atomic.Int64 // counts the values that a given scale clamps; may be nil
	effect
}

// effect is what a stage did to one tensor.
type effect struct {
	declined  bool          // the stage is not for this tensor after all
	unchanged bool          // it is, and the tensor needed no change
	picked    bool          // elements were dropped or reordered along some axis
	rows      *tensor.Range // what was picked along axis 0
}

// Fault makes the errors for values of t that a kernel refuses.
func (s *Step) Fault(t *Tensor, describe engine.Fault) engine.Fault {
	stage, name := s.stage, t.Name
	return func(index tensor.Shape, value string) error { return s.Locate(stage, name, describe(index, value)) }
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

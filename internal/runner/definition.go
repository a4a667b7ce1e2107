// Package runner applies stages to the tensors of a file. It decides which tensors a stage takes, keeps the columns
// of a table paired, and reports a stage or glob that takes nothing. It knows no stage by type or name:
// each declares what the runner needs to know in a Definition.
package runner

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Definition is what a stage does, and the traits that it declares. One of Apply, ApplyToAll, Filter and ForFile must be set;
// all else is optional. Its functions may be called from many goroutines, each for a different file.
type Definition struct {
	// Apply changes one tensor that the stage has taken.
	Apply func(step *Step, t *lazy.Tensor) error
	// ApplyToAll gets all the tensors that the stage has taken from a file. For each, it gives the tensors that
	// take its place: itself, none, or others. It sets File.SharesArrays if several are made of one.
	// Unless NeedsWholeFile is set, it must give each the Sources that it needs, and also work on an excerpt that has those.
	ApplyToAll func(step *Step, taken []*lazy.Tensor) ([][]*lazy.Tensor, error)
	// Filter lists in ascending order the rows of a table to keep, given the columns that the stage takes, tensors or not.
	// The index is to lie in the session.
	Filter func(step *Step, taken Columns, session *engine.Session) (*engine.Index, error)
	// ForFile gives the definition to use for one file, for a stage that must look at the whole file first.
	// It is not called for an excerpt, which gets the definition of its whole file.
	ForFile func(step *Step) (Definition, error)

	// Concerns, if set, picks the tensors that the stage's own options refer to. It takes no others, whatever only says.
	Concerns func(t *lazy.Tensor) bool
	// Prefers says which of several tensors the stage takes when it has no only.
	// Without it, the stage takes them all, and they must be alike.
	Prefers func(t *lazy.Tensor) bool
	// Preferred says in words what Prefers picks, such as "floats", for the error of a stage that takes nothing.
	Preferred string
	// Check gets the tensors of a whole file that only and skip select, before Prefers and before the stage changes any.
	// HasOnly says that the stage has an only.
	Check func(selected []*lazy.Tensor, hasOnly bool) error
	// Spares is asked before Prefers. If it gives a reason, the stage leaves the tensor, and the user is told why.
	Spares func(file *lazy.File, t *lazy.Tensor) (reason string)
	// PicksOnlyRows reports whether, on a tensor of this rank, the stage picks along axis 0 and does nothing else.
	// Such a stage takes tensors that are not alike, so that images stay paired with their labels.
	PicksOnlyRows func(rank int) bool
	// TakesRows is set if the stage may pick rows by an index, and not by a range.
	TakesRows bool
	// NamesColumn reports whether the stage's own options single out a column such as an id, as only would.
	NamesColumn func(name string, quantized bool) bool
	// RenameColumn gives the new name of a column that is not a tensor.
	RenameColumn func(name string) string
	// TakesLists is set if Apply also works on a column that has null or ragged rows: see lazy.Tensor.HasLists.
	TakesLists bool
	// IgnoresElements is set if the stage uses only names, types and shapes. It can then take any tensor.
	IgnoresElements bool

	// IgnoresAxes is set if the stage does the same to a tensor as to the pieces that it may be cut into.
	IgnoresAxes bool
	// NeedsWholeFile is set if the stage must get all the tensors of an input together.
	// A model can then not be planned one weights file at a time.
	NeedsWholeFile bool
	// IsFolderScheme is set if the stage is a scheme for Hugging Face folders, which changes how those are opened.
	IsFolderScheme bool

	// ReadsOnce is set if the stage computes each value of its input once. A stage that measures its input does not.
	ReadsOnce bool
	// Clamped, if set, is where the stage counts the values that it clamps.
	Clamped *atomic.Int64
	// Survey is set if the stage must measure all the inputs before it changes any.
	Survey Survey
	// ExtraBytes is the memory that planning takes for each tensor, beyond what a simple stage such as cast takes.
	ExtraBytes int64
	// TookNothing, if set, replaces the usual error for a stage that takes no tensor in the whole run.
	// It gives way to a reason from DeclineBecause, and to a skip that removed all that the stage would have taken.
	TookNothing error
}

// Decisions has what each stage's ForFile gave for one file.
type Decisions map[*Prepared]Definition

// Step is one stage at work on one file.
type Step struct {
	File *lazy.File
	// Decisions may be nil for a file that has no excerpts.
	Decisions Decisions
	// Open reads the header of a file that a stage names, such as a parameter. The file becomes an input of the job.
	// If oneTensor is set, a file with any other number of tensors is an error.
	Open func(path string, oneTensor bool) (Input, error)
	// Files gives a stage the files that hold no tensors. Those that it opens become inputs of the job too.
	Files Files
	// Load reads a few elements of such a file now, while the job is planned.
	Load func(a engine.Array) ([]byte, error)
	// Measure is set only during the stage's Survey. It is engine.Session.Ranges.
	Measure func(a engine.Array, block tensor.Shape) (low, high []float32, err error)
	// InputName is how messages refer to the input.
	InputName string
	// Locate adds the file, stage and tensor to an error.
	Locate func(stage, tensor string, err error) error
	// Context and Kept serve a stage that must read data while it is planned; see Index.
	Context context.Context
	Kept    *Kept

	stage  *Prepared
	inputs map[string]*Input // by path
	effect
}

// Files is what a stage can do with the other files of a folder that it names. Errors name the file.
type Files interface {
	// List gives the names of the files below a folder that match a glob. The folder is empty, or ends in a slash.
	List(folder, pattern string) ([]string, error)
	ReadJSON(path string) ([]byte, error)
	Open(path string) (store.OpenInput, error)
}

// Input is a file that a stage has opened.
type Input struct {
	Tensors []*format.Tensor
	Remote  bool // the file is in an object store

	byName map[string]*format.Tensor
}

// Input is Open for a file of any number of tensors, which the stage will look up with Find.
func (s *Step) Input(path string) (*Input, error) {
	if known := s.inputs[path]; known != nil {
		return known, nil
	}
	in, err := s.Open(path, false)
	if err != nil {
		return nil, err
	}
	in.byName = make(map[string]*format.Tensor, len(in.Tensors))
	for _, t := range slices.Backward(in.Tensors) {
		in.byName[t.Name] = t
	}
	if s.inputs == nil {
		s.inputs = map[string]*Input{}
	}
	s.inputs[path] = &in
	return &in, nil
}

// Find gives the first tensor that has a name, or nil.
func (in *Input) Find(name string) *format.Tensor { return in.byName[name] }

// effect is what a stage did to one tensor.
type effect struct {
	declined  bool
	reason    string // why it was declined, if the stage said
	unchanged bool
	followed  bool // it was not taken, but has kept the indexes that others did
	lazy.Moves
}

// Decline says that the stage is not meant for the current tensor after all, which then counts as not taken.
func (s *Step) Decline() { s.declined = true }

// DeclineBecause is Decline with a reason, which the user is told if the stage or a glob of its only takes nothing.
// The reason completes "tensor X ...", as in "is an embedding, which no loader takes quantized".
func (s *Step) DeclineBecause(reason string) {
	s.Decline()
	s.reason = reason
}

// Unchanged says that the stage has taken the current tensor, and that it needed no change.
func (s *Step) Unchanged() { s.unchanged = true }

// Fault adds the file, stage and tensor to the errors for values of t, which only arise once the data is read.
func (s *Step) Fault(t *lazy.Tensor, describe engine.Fault) engine.Fault {
	stage, name := s.stage.Name(), t.Name
	return func(index tensor.Shape, value string) error { return s.Locate(stage, name, describe(index, value)) }
}

// locate is Locate for the current stage. The name is empty for an error that concerns no single tensor.
func (s *Step) locate(name string, err error) error { return s.Locate(s.stage.Name(), name, err) }

// NewSession starts a session whose scratch space lasts while the input is open.
func (k *Kept) NewSession() *engine.Session { return k.session() }

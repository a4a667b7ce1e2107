// Package stages holds the operations of a pipeline. A stage checks its options against a tensor's
// description and adds to the recipe for its elements. It moves no data and knows no file format.
package stages

// Stage is one step of a pipeline. To write your own, embed Scope, or use Map.
type Stage interface {
	// Name is the stage's key in a pipeline file.
	Name() string
	// Selection gives the stage's embedded Scope.
	Selection() *Scope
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

package stages

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
)

// Shuffle puts the rows in a random order, which depends only on the seed and the number of rows.
// So tensors with equally many rows stay paired, in one file or in several.
type Shuffle struct {
	Seed  int64 `yaml:"seed" short:"yes" help:"chooses the order; 0 by default"`
	Scope `yaml:",inline"`
}

// Name is "shuffle".
func (*Shuffle) Name() string { return "shuffle" }

func (s *Shuffle) define() (runner.Definition, error) {
	if s.Seed < 0 {
		return runner.Definition{}, fmt.Errorf("seed is %d; it must be 0 or more", s.Seed)
	}
	return runner.Definition{Apply: s.apply, Check: s.checkPaired, PicksOnlyRows: func(rank int) bool { return rank > 0 }, TakesRows: true}, nil
}

// checkPaired refuses a tensor whose number of rows no other has, such as a list of class names, or labels that lack a row.
// Training and test sets may differ, since each has both images and labels.
func (s *Shuffle) checkPaired(selected []*lazy.Tensor, hasOnly bool) error {
	groups := byRows(selected)
	if hasOnly || len(groups) < 2 {
		return nil
	}
	for i, group := range slices.Backward(groups) {
		if len(group) == 1 {
			return unpairedError(group[0], groups[(i+1)%len(groups)][0])
		}
	}
	return nil
}

// byRows groups the tensors that have rows by their number, in the order in which each first comes.
func byRows(tensors []*lazy.Tensor) (groups [][]*lazy.Tensor) {
	positions := map[int64]int{}
	for _, t := range tensors {
		if len(t.Shape()) == 0 {
			continue
		}
		at, known := positions[t.Shape()[0]]
		if !known {
			at = len(groups)
			positions[t.Shape()[0]] = at
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], t)
	}
	return groups
}

func unpairedError(t, other *lazy.Tensor) error {
	return fmt.Errorf("%q has %d rows and %q has %d, so they would not stay paired; leave one as it is with skip, or take all with only: \"*\"",
		t.Name, t.Shape()[0], other.Name, other.Shape()[0])
}

func (s *Shuffle) apply(step *runner.Step, t *lazy.Tensor) error {
	if len(t.Shape()) == 0 {
		return errors.New("a scalar has no rows to shuffle")
	}
	rows := t.Shape()[0]
	index, err := step.Index(rows, func(*engine.Session) (*engine.Index, error) { return engine.Shuffled(uint64(s.Seed), rows), nil })
	if err != nil {
		return err
	}
	return t.Take(index, 0)
}

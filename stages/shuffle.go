package stages

import (
	"errors"
	"fmt"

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
	return runner.Definition{Apply: s.apply, PicksOnlyRows: func(rank int) bool { return rank > 0 }, TakesRows: true}, nil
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

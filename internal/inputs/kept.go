package inputs

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/runner"
)

// KeptFor gives what the stages keep while a source is open.
func (o *Opener) KeptFor(s *Source) *runner.Kept {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kept == nil {
		s.kept = runner.NewKept(func() *engine.Session { return o.Engine.NewSession(o.Scratch) })
	}
	return s.kept
}

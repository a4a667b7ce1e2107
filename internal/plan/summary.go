package plan

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/chain"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/lazy"
)

// Summary describes a plan for the user. It counts together the inputs that get the same treatment.
type Summary struct {
	mu    sync.Mutex
	kinds map[string]*Kind
}

// Kind describes the first of Count inputs that get the same treatment.
type Kind struct {
	Input   string
	Outputs []string
	Count   int
	Tensors []History

	index int // of that input
}

// History follows one tensor through the stages.
type History struct {
	// States starts with the tensor as it was read, and has one more entry for each stage that took it.
	States []chain.State
	Passes int
}

// mostKinds bounds the summary of inputs that all differ. Past it, those that differ only in shape count as one kind.
const mostKinds = 100

func (s *Summary) add(index int, kind Kind) {
	var exact, loose []byte
	for _, t := range kind.Tensors {
		for _, state := range t.States {
			if len(kind.Tensors) > 1 {
				exact = fmt.Appendf(exact, "%q", state.Name)
			}
			exact = fmt.Appendf(exact, "%s %v %v %s;", state.Stage, state.Type, state.Shape, state.Quantization)
			loose = fmt.Appendf(loose, "%s %v;", state.Stage, state.Type)
		}
	}
	kind.index = index

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kinds == nil {
		s.kinds = map[string]*Kind{}
	}
	key := string(exact)
	if s.kinds[key] == nil && len(s.kinds) >= mostKinds {
		key = string(loose)
	}
	if known := s.kinds[key]; known != nil {
		known.Count++
		if known.index < index {
			return
		}
		kind.Count = known.Count
	}
	s.kinds[key] = &kind
}

// Kinds returns them in the order of their first inputs.
func (s *Summary) Kinds() []*Kind {
	return slices.SortedFunc(maps.Values(s.kinds), func(a, b *Kind) int { return a.index - b.index })
}

// trace records the states of the tensors of one input.
type trace struct {
	tensors []*lazy.Tensor // in the order in which they were first seen
	states  map[*lazy.Tensor][]chain.State
}

func newTrace(d *inputs.Dataset) *trace {
	tr := &trace{states: map[*lazy.Tensor][]chain.State{}}
	for _, t := range d.Tensors {
		tr.note("", t)
	}
	return tr
}

func (tr *trace) note(stage string, t *lazy.Tensor) {
	if tr.states[t] == nil {
		tr.tensors = append(tr.tensors, t)
	}
	state := chain.StateOf(t)
	state.Stage = stage
	tr.states[t] = append(tr.states[t], state)
}

func (tr *trace) describe(draft *Draft) Kind {
	g := draft.Group
	kind := Kind{Input: g.Name(), Outputs: g.Paths(), Count: 1}
	// A file that several inputs share, such as dataset_dict.json, is listed only with the first of them.
	if g.Closing != nil && g.Closing.First {
		kind.Outputs = append(kind.Outputs, g.Closing.Path)
	}
	for _, t := range tr.tensors {
		kind.Tensors = append(kind.Tensors, History{States: tr.states[t], Passes: draft.Passes[t.Name]})
	}
	return kind
}

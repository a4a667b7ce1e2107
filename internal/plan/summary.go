package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/chain"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/outputs"
)

// Summary describes a plan for the user. It counts together the inputs that get the same treatment.
type Summary struct {
	mu    sync.Mutex
	kinds map[string]*Kind
}

// Kind describes the first of Count inputs, or parts of inputs, that get the same treatment.
type Kind struct {
	Input   string
	Outputs []string
	Count   int
	Tensors []History

	index, part int // of that input, and of its part
}

func compareKinds(a, b *Kind) int { return cmp.Or(a.index-b.index, a.part-b.part) }

// History follows one tensor through the stages.
type History struct {
	// States starts with the tensor as it was read, and has one more entry for each stage that took it.
	States []chain.State
	Passes int
}

// mostKinds bounds the summary of inputs that all differ. Past it, those that differ only in shape count as one kind.
const mostKinds = 100

func (s *Summary) add(kind Kind) {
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
		if compareKinds(known, &kind) < 0 {
			return
		}
		kind.Count = known.Count
	}
	s.kinds[key] = &kind
}

// Kinds returns them in the order of their first inputs.
func (s *Summary) Kinds() []*Kind {
	return slices.SortedFunc(maps.Values(s.kinds), compareKinds)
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

// describe gives the Kind of the part that was traced, which has an index among the parts of its input.
func (tr *trace) describe(draft *Draft, part int) Kind {
	g := draft.Group
	kind := Kind{Input: g.Parts()[part].Name(), Outputs: outputsOf(g, part), Count: 1, index: g.Index, part: part}
	for _, t := range tr.tensors {
		kind.Tensors = append(kind.Tensors, History{States: tr.states[t], Passes: draft.Passes[t.Name]})
	}
	return kind
}

// outputsOf lists the outputs of one part of a group. A file that several parts or inputs share,
// such as dataset_dict.json, is listed only with the first of them.
func outputsOf(g *outputs.Group, part int) []string {
	if part > 0 {
		return g.Parts()[part].Outputs
	}
	paths := g.Paths()
	for _, other := range g.Parts()[1:] {
		paths = slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(other.Outputs, path) })
	}
	if g.Closing != nil && g.Closing.First {
		paths = append(paths, g.Closing.Path)
	}
	return paths
}

package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/lazy"
)

// Plan checks the pipeline against the headers of all inputs and says what Run would do. It writes nothing.
func (p *Pipeline) Plan(ctx context.Context, options Options) (*Forecast, error) {
	options.KeepGoing = false
	r, err := p.start(ctx, options, true)
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.close() }() // nothing was written
	s, err := r.survey(ctx, true)
	if err != nil {
		return nil, err
	}
	s.close()
	if r.Shard != (Shard{}) {
		r.explainDivision(s, s.assign(r.Shard))
	}
	work := s.remaining()
	return &Forecast{
		Files: s.kinds.list(), Passes: work.Passes, BytesRead: work.Read, BytesWritten: work.written, Scratch: work.Scratch,
		Memory: cmp.Or(p.Memory, DefaultMemory), Threads: r.engine.Threads(), Notices: r.result.Notices,
	}, nil
}

// tracer follows the tensors of one unit through the stages.
type tracer struct {
	tensors []*lazy.Tensor
	states  map[*lazy.Tensor][]State
}

func newTracer(w *work) *tracer {
	t := &tracer{nil, map[*lazy.Tensor][]State{}}
	for _, each := range w.Tensors {
		t.note("", each)
	}
	return t
}

// StateOf describes a tensor.
func StateOf(t *lazy.Tensor) State {
	return State{Name: t.Name, Type: t.Type(), Shape: t.Shape(), Quantization: t.Quantization(), Bytes: t.StoredBytes()}
}

func (t *tracer) note(stage string, each *lazy.Tensor) {
	if t.states[each] == nil {
		t.tensors = append(t.tensors, each)
	}
	state := StateOf(each)
	state.Stage = stage
	t.states[each] = append(t.states[each], state)
}

func (t *tracer) forecast(w *work, outputs []*output, passes map[string]int) FileForecast {
	f := FileForecast{Input: w.name(), Count: 1}
	for _, o := range outputs {
		f.Outputs = append(f.Outputs, o.paths()...)
	}
	if w.dict != nil && w.dict.first {
		f.Outputs = append(f.Outputs, w.dict.path)
	}
	for _, each := range t.tensors {
		f.Tensors = append(f.Tensors, TensorForecast{States: t.states[each], Passes: passes[each.Name]})
	}
	return f
}

// fileKinds counts together the inputs that get the same treatment.
type fileKinds struct {
	mu    sync.Mutex
	kinds map[string]*fileKind
}

type fileKind struct {
	FileForecast
	first int
}

// maxKinds bounds a forecast over files that all differ. Past it, those that differ only in shape count as one kind.
const maxKinds = 100

func (k *fileKinds) add(u *unit, f FileForecast) {
	var exact, loose []byte
	for _, t := range f.Tensors {
		for _, state := range t.States {
			if len(f.Tensors) > 1 {
				exact = fmt.Appendf(exact, "%q", state.Name)
			}
			exact = fmt.Appendf(exact, "%s %v %v %s;", state.Stage, state.Type, state.Shape, state.Quantization)
			loose = fmt.Appendf(loose, "%s %v;", state.Stage, state.Type)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.kinds == nil {
		k.kinds = map[string]*fileKind{}
	}
	key := string(exact)
	if k.kinds[key] == nil && len(k.kinds) >= maxKinds {
		key = string(loose)
	}
	if known := k.kinds[key]; known != nil {
		if known.Count++; known.first < u.index {
			return
		}
		f.Count = known.Count
	}
	k.kinds[key] = &fileKind{f, u.index}
}

func (k *fileKinds) list() (files []FileForecast) {
	for _, kind := range slices.SortedFunc(maps.Values(k.kinds), func(a, b *fileKind) int { return a.first - b.first }) {
		files = append(files, kind.FileForecast)
	}
	return files
}

package hf

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// stack is a tensor of rank 3 that holds the weights of all the experts of a block.
// Loaders take quantized experts only as separate linear layers, named as in experts.0.gate_proj.weight.
type stack struct {
	Tensor string
	// Parts are the layers of one expert that it holds, one after the other along their outputs.
	Parts []string
	// Transposed is set if the axes are expert, input and output, as in Llama 4. Otherwise the output comes before the input.
	Transposed bool
	// Required is set if the plain model loads only the stack, and not separate layers.
	Required bool
}

// outputAxis is the axis of a stack along which its parts lie.
func (s stack) outputAxis() int {
	if s.Transposed {
		return 2
	}
	return 1
}

func expertName(stacked string, expert int64, part string) string {
	return ModuleOf(stacked) + "." + strconv.FormatInt(expert, 10) + "." + part + ".weight"
}

// mostExperts bounds the tensors that a header of a few bytes can turn into.
const mostExperts = 1 << 12

// Unstack replaces the stacked experts among a file's tensors with a view of each expert's layers,
// if loaders know them under those names.
func (m *Model) Unstack(file *format.File) {
	if !m.known || len(m.Stacks) == 0 {
		return
	}
	var tensors []*format.Tensor
	for _, t := range file.Tensors {
		if views := m.unstack(t); views != nil {
			tensors = append(tensors, views...)
		} else {
			tensors = append(tensors, t)
		}
	}
	file.Tensors = tensors
}

// UnstackLike replaces the stacked experts among some tensors with their layers, where others has those in place of the stack.
// The tensors were loaded from file, and no stage has changed them. Remote is as in Load.
func UnstackLike(file *format.File, tensors, others []*lazy.Tensor, remote bool) (unstacked []*lazy.Tensor) {
	m, isModel := file.Native.(*Model)
	if !isModel || !m.known || len(m.Stacks) == 0 {
		return tensors
	}
	otherHas := map[string]bool{}
	for _, t := range others {
		otherHas[t.Name] = true
	}
	layers := map[string][]*format.Tensor{} // by stack
	for _, stored := range file.Tensors {
		if views := m.unstack(stored); views != nil && !otherHas[stored.Name] && otherHas[views[0].Name] {
			layers[stored.Name] = views
		}
	}
	for _, t := range tensors {
		if layers[t.Name] == nil {
			unstacked = append(unstacked, t)
		}
		for _, view := range layers[t.Name] {
			layer := Load(view, remote)
			layer.Name = view.Name
			unstacked = append(unstacked, layer)
		}
	}
	return unstacked
}

// unstack gives a view of each layer in a stack, or nil for any other tensor.
func (m *Model) unstack(t *format.Tensor) []*format.Tensor {
	if s, found := m.stacks[patternOf(t.Name)]; found && m.canUnstack(s, t) {
		return s.views(t)
	}
	return nil
}

func (m *Model) canUnstack(s stack, t *format.Tensor) bool {
	isPlain := t.Quant == nil && t.Type.IsFloat() && OriginOf(t.Native).CopyOnly == ""
	return isPlain && len(t.Shape) == 3 && t.Shape.Count() > 0 && t.Shape[0] <= mostExperts &&
		t.Shape[s.outputAxis()]%int64(len(s.Parts)) == 0 && m.layerOfTensor(expertName(t.Name, 0, s.Parts[0])) != nil
}

// views cuts up a stack.
func (s stack) views(stacked *format.Tensor) (views []*format.Tensor) {
	strides := stacked.Data.Strides
	if strides == nil {
		strides = stacked.Shape.Strides(stacked.Type.Size())
	}
	outputs, inputs := s.outputAxis(), 3-s.outputAxis()
	shape := tensor.Shape{stacked.Shape[outputs] / int64(len(s.Parts)), stacked.Shape[inputs]}
	origin := &Origin{File: OriginOf(stacked.Native).File, stack: stacked.Name}
	for expert := range stacked.Shape[0] {
		for i, part := range s.Parts {
			view := *stacked
			view.Name = expertName(stacked.Name, expert, part)
			view.Shape = shape
			view.Native = origin
			view.Data.Offset += expert*strides[0] + int64(i)*shape[0]*strides[outputs]
			view.Data.Strides = []int64{strides[outputs], strides[inputs]}
			if len(views) > 0 {
				view.Data.Check = nil // it covers the whole stack, so once is enough
			}
			views = append(views, &view)
		}
	}
	return views
}

// StackOf names the tensor that Unstack cut t from. It is empty for a tensor that is stored by itself.
func StackOf(t *lazy.Tensor) string { return OriginOf(t.Native).stack }

// NeedsStacks reports whether the model's experts must be stacked unless it is quantized.
func (m *Model) NeedsStacks() bool {
	return m.known && slices.ContainsFunc(m.Stacks, func(s stack) bool { return s.Required })
}

// stackFor finds the stack that must hold a tensor in a plain model, and gives its name. That is empty if there is none.
func (m *Model) stackFor(t *lazy.Tensor) (name string, found stack) {
	experts := expertsOf(ModuleOf(t.Name))
	if experts == "" || !isMatrix(t) {
		return "", found
	}
	for _, s := range m.Stacks {
		name = experts + "." + lastOf(s.Tensor)
		pattern := patternOf(name)
		if m.stacks[pattern].Required && slices.Contains(s.Parts, lastOf(ModuleOf(t.Name))) {
			return name, s
		}
	}
	return "", found
}

// restack stacks the experts of a plain model that loads them only so. Each stack takes the place of its first part.
func (m *Model) restack(tensors []*lazy.Tensor) (restacked []*lazy.Tensor, err error) {
	if !m.NeedsStacks() {
		return tensors, nil
	}
	parts := map[string]map[string]*lazy.Tensor{} // by the name of the stack, then by their own
	for _, t := range tensors {
		if name, _ := m.stackFor(t); name != "" {
			if parts[name] == nil {
				parts[name] = map[string]*lazy.Tensor{}
			}
			parts[name][t.Name] = t
		}
	}
	for _, t := range tensors {
		name, s := m.stackFor(t)
		switch {
		case name == "":
			restacked = append(restacked, t)
		case parts[name] != nil:
			data, err := s.join(name, parts[name])
			if err != nil {
				return nil, err
			}
			restacked = append(restacked, &lazy.Tensor{Name: name, Data: data, Native: SameFileAs(t.Native)})
			delete(parts, name)
		}
	}
	return restacked, nil
}

// join stacks the layers of all experts.
func (s stack) join(name string, parts map[string]*lazy.Tensor) (engine.Array, error) {
	first := parts[slices.Min(slices.Collect(maps.Keys(parts)))]
	experts := tensor.CeilDiv(int64(len(parts)), int64(len(s.Parts)))
	var arrays []engine.Array
	for expert := range experts {
		for _, part := range s.Parts {
			partName := expertName(name, expert, part)
			t := parts[partName]
			if t == nil || t.Type() != first.Type() || !t.Shape().Equal(first.Shape()) {
				return nil, fmt.Errorf("the plain model needs its experts stacked in %q, and tensor %q is missing, or differs from %q "+
					"in type or shape; treat all the %s alike", name, partName, first.Name, strings.Join(s.Parts, " and "))
			}
			arrays = append(arrays, t.Data)
		}
	}
	shape := tensor.Shape{experts, int64(len(s.Parts)) * first.Shape()[0], first.Shape()[1]}
	joined := engine.Join(arrays, shape)
	if s.Transposed {
		joined = engine.Transpose(joined, []int{0, 2, 1})
	}
	return joined, nil
}

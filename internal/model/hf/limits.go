package hf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
)

// Runtime names a program that is to load a model, or the start of several such names. The empty Runtime stands for all.
type Runtime string

const (
	vllm          Runtime = "vllm"
	transformers4 Runtime = "transformers4"
	transformers5 Runtime = "transformers5"
)

// RuntimeNames lists the runtimes that a user may name.
func RuntimeNames() []string {
	return []string{string(vllm), "transformers", string(transformers4), string(transformers5)}
}

func (r Runtime) includes(other Runtime) bool { return strings.HasPrefix(string(other), string(r)) }

// limitOn finds a limit of one of the runtimes that keeps a layer from being in a state, or gives nil.
func (r Runtime) limitOn(layer *layer, scheme string, state state) *limit {
	if layer == nil {
		return nil
	}
	for _, each := range layer.limits {
		if r.includes(each.Runtime) && each.State == state && slices.Contains(each.Schemes, scheme) {
			return &each
		}
	}
	return nil
}

// program is the runtime's name in a sentence.
func (l *limit) program() string {
	return strings.Replace(string(l.Runtime), "transformers", "transformers ", 1)
}

// remedies says how to get around a limit on a layer without changing which layers are quantized.
func (l *limit) remedies(layer *layer, scheme string) (remedies []string) {
	others := slices.DeleteFunc(SchemeNames(), func(name string) bool { return Runtime("").limitOn(layer, name, l.State) != nil })
	if len(others) > 0 {
		remedies = append(remedies, "use one of the schemes "+strings.Join(others, ", "))
	}
	var runtimes []string
	for _, name := range RuntimeNames() {
		if Runtime(name).limitOn(layer, scheme, l.State) == nil {
			runtimes = append(runtimes, "runtime: "+name)
		}
	}
	return append(remedies, "say that another program will load the model, with "+strings.Join(runtimes, " or "))
}

// fusedSets are the layers of one module that vLLM loads into one. It also fuses all the experts of a block.
var fusedSets = [][]string{
	{"q_proj", "k_proj", "v_proj"},
	{"query", "key", "value"},
	{"gate_proj", "up_proj"},
	{"w1", "w3"},
	{"q_a_proj", "kv_a_proj_with_mqa"},
	{"in_proj_qkv", "in_proj_z"},
	{"in_proj_b", "in_proj_a"},
}

// fusedSetOf gives the last components of the layers that vLLM fuses with a module, its own among them, or nil.
func (m *Model) fusedSetOf(module string) []string {
	last := lastOf(module)
	at := slices.IndexFunc(fusedSets, func(set []string) bool { return slices.Contains(set, last) })
	// A key and a value without a query, as in RWKV, are no attention.
	if at < 0 || m.known && m.layers[patternOf(strings.TrimSuffix(module, last)+fusedSets[at][0])] == nil {
		return nil
	}
	return fusedSets[at]
}

// fusedName names the one layer that vLLM loads a module into.
func (m *Model) fusedName(module string) string {
	if experts := expertsOf(module); experts != "" {
		return experts
	}
	if set := m.fusedSetOf(module); set != nil {
		return strings.TrimSuffix(module, lastOf(module)) + set[0]
	}
	return module
}

// checkSplit refuses a plain and a quantized tensor of one fusedName, if one of the runtimes fuses them.
func (r Runtime) checkSplit(plain, quantized string, isNew bool) error {
	who, other := "vLLM loads", "transformers"
	fuses := r.includes(vllm)
	if expertsOf(ModuleOf(plain)) != "" {
		who, other = "vLLM and transformers 5 load", string(transformers4)
		fuses = r != transformers4
	}
	if !fuses {
		return nil
	}
	remedy := "treat both alike"
	if isNew {
		remedy += ", or say that another program will load the model, with runtime: " + other
	}
	return fmt.Errorf("tensor %q would be plain and %q quantized, and %s them as one layer; %s", plain, quantized, who, remedy)
}

// checkPlain refuses to leave some of a quantized model's layers plain, if a loader would then fail.
// IsNew says that the scheme is being applied now, so that the user can choose another, or another runtime.
func (m *Model) checkPlain(plain, all []*lazy.Tensor, scheme string, runtime Runtime, isNew bool) error {
	quantized := map[string]string{} // one tensor for each fusedName
	for _, t := range all {
		if t.Quant != nil && isMatrix(t) {
			quantized[m.fusedName(ModuleOf(t.Name))] = t.Name
		}
	}
	for _, t := range plain {
		if other, found := quantized[m.fusedName(ModuleOf(t.Name))]; found {
			if err := runtime.checkSplit(t.Name, other, isNew); err != nil {
				return err
			}
		}
		layer := m.layerOfTensor(t.Name)
		if limit := runtime.limitOn(layer, scheme, plainState); limit != nil {
			remedies := []string{"keep it quantized"}
			if isNew {
				remedies = limit.remedies(layer, scheme)
			}
			return fmt.Errorf("tensor %q would be plain, and %s cannot load it so in a model of scheme %s; %s",
				t.Name, limit.program(), scheme, strings.Join(remedies, ", or "))
		}
	}
	return nil
}

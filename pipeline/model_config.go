package pipeline

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/stages"
)

// updateConfig makes a model's config true of its tensors after the stages, or says why no config can be.
func (r *run) updateConfig(w *work) (*hf.Config, error) {
	config := w.parts[0].model.config
	for _, t := range w.Tensors {
		if (t.Quant != nil || t.Type().Bits() == 4) && t.Checkpoint() == nil {
			return nil, fmt.Errorf("tensor %q would be codes in a layout that no model loader knows; "+
				"quantize with a scheme (%s) as the last stage, or write to a .safetensors file", t.Name, strings.Join(stages.FolderSchemes(), ", "))
		}
	}
	if config == nil {
		return nil, nil
	}
	before, wasQuantized := map[string]*format.Tensor{}, false
	for _, t := range w.parts[0].file.Tensors {
		before[t.Name], wasQuantized = t, wasQuantized || t.Quant != nil
	}
	var made, kept *stages.Tensor // one of each kind
	var newlyPlain []string
	retyped, sealed := false, false
	for _, t := range w.Tensors {
		old, layout := before[t.Name], t.Checkpoint()
		switch {
		case t.Sealed != "":
			sealed = true
		case t.Quant == nil:
			retyped = retyped || old == nil || old.Type != t.Type()
			if role := stages.RoleOf(t); old == nil && role >= stages.Sensitive || old != nil && old.Quant != nil {
				newlyPlain = append(newlyPlain, hf.ModuleOf(t.Name))
			}
		case layout.Made == nil:
			kept = t
		case made != nil && made.Quant.Scheme != t.Quant.Scheme:
			return nil, mixedLayouts(made, t)
		default:
			made = t
		}
	}
	if usual := stages.UsualFloat(w.Tensors); retyped && !sealed && !usual.IsZero() {
		config = config.WithType(usual)
	}
	switch {
	case made != nil && kept != nil:
		return nil, mixedLayouts(kept, made)
	case made != nil:
		return r.compressedConfig(config, w.Tensors, made.Checkpoint().Made)
	case kept != nil || sealed:
		return config.Ignoring(newlyPlain), checkWholeModules(w.Tensors, newlyPlain)
	case wasQuantized:
		return config.Plain(), nil
	}
	return config, nil
}

func mixedLayouts(a, b *stages.Tensor) error {
	return fmt.Errorf("tensor %q would be %s and %q newly %s, and the config describes one scheme; dequantize first, and quantize once",
		a.Name, a.Quant.Scheme, b.Name, b.Quant.Scheme)
}

// checkWholeModules refuses a module with both codes and plain weights, as the stacked experts of gpt-oss could have.
func checkWholeModules(tensors []*stages.Tensor, plain []string) error {
	plain = slices.Sorted(slices.Values(plain))
	for _, t := range tensors {
		if _, found := slices.BinarySearch(plain, hf.ModuleOf(t.Name)); found && t.Quant != nil {
			return fmt.Errorf("tensor %q would stay quantized while the rest of its module does not, which the config cannot say; dequantize it too", t.Name)
		}
	}
	return nil
}

func (r *run) compressedConfig(config *hf.Config, tensors []*stages.Tensor, c *stages.Compression) (*hf.Config, error) {
	if kind := config.ModelType(); slices.Contains([]string{"gpt2", "openai-gpt", "imagegpt", "decision_transformer"}, kind) {
		return nil, fmt.Errorf("the layers of a %s model are Conv1D, not Linear, and no loader takes them in scheme %s", kind, c.Scheme)
	}
	const head = "lm_head"
	quantized, towers := map[string]bool{}, map[string]bool{}
	for _, t := range tensors {
		if t.Quant != nil {
			quantized[hf.ModuleOf(t.Name)], towers[stages.TowerOf(t.Name)] = true, true
		}
	}
	var ignore []string
	if !quantized[head] {
		ignore = append(ignore, head) // a tied head is a Linear module without a tensor
	} else if config.TiesHead() {
		return nil, fmt.Errorf("%s shares the weights of the embeddings, and so cannot be quantized; skip it", head)
	}
	for _, t := range tensors {
		if t.Quant == nil && len(t.Shape()) == 3 && strings.Contains(t.Name, ".experts.") && t.Type().IsFloat() {
			r.notice(fmt.Sprintf("experts that are stacked in one tensor of rank 3 do not fit scheme %s, and are left as they are", c.Scheme))
		}
		if q := t.Quant; q != nil && q.Block[0] > 1 && q.Block[0] < t.Shape()[0] && q.Block[1] == t.Shape()[1] {
			r.notice(fmt.Sprintf("compressed-tensors 0.14 cannot decode %s layers that are one block wide; to run the model in transformers, skip them", c.Scheme))
		}
		if t.Quant != nil || stages.RoleOf(t) < stages.Sensitive {
			continue
		}
		module := hf.ModuleOf(t.Name)
		if fused := fusedWith(module, quantized); fused != "" {
			r.notice(fmt.Sprintf("vLLM fuses %s, and loads the model only if each such set is quantized or left alone as a whole", fused))
		}
		if tower := stages.TowerOf(module); tower != "" && !towers[tower] {
			// Loaders put towers under other prefixes than checkpoints do.
			module = `re:(.*\.)?` + regexp.QuoteMeta(tower) + `(\..*)?$`
		}
		ignore = append(ignore, module)
	}
	slices.SortFunc(ignore, func(a, b string) int { return cmp.Or(store.NaturalCompare(a, b), strings.Compare(a, b)) })
	return config.Compressed(hf.Recipe{Code: c.Code, Block: c.Block, Packed: c.Packed, Activations: c.Activations}, slices.Compact(ignore)), nil
}

// fusedWith names the set that a plain module makes with a quantized one, if there is any.
func fusedWith(module string, quantized map[string]bool) string {
	parent := hf.ModuleOf(module) + "."
	for _, set := range [][]string{{"q_proj", "k_proj", "v_proj"}, {"gate_proj", "up_proj"}} {
		if slices.Contains(set, strings.TrimPrefix(module, parent)) && slices.ContainsFunc(set, func(name string) bool { return quantized[parent+name] }) {
			return strings.Join(set, " with ")
		}
	}
	return ""
}

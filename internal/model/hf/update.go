package hf

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// UpdateConfig gives the config that describes a model after the stages, or says why no config can.
// Before holds the tensors as they were read, and after as they will be written. The config may be nil.
// What the user should know about the result goes to notice.
func UpdateConfig(config *Config, before []*format.Tensor, after []*lazy.Tensor, notice func(string)) (*Config, error) {
	for _, t := range after {
		if (t.Quant != nil || t.Type().Packable()) && t.Checkpoint() == nil {
			return nil, fmt.Errorf("tensor %q would be codes in a layout that no model loader knows; "+
				"quantize with a scheme (%s) as the last stage, or write to a .safetensors file",
				t.Name, strings.Join(SchemeNames(), ", "))
		}
	}
	if config == nil {
		return nil, nil
	}
	byName := make(map[string]*format.Tensor, len(before))
	wasQuantized := false
	for _, t := range before {
		byName[t.Name] = t
		wasQuantized = wasQuantized || t.Quant != nil
	}
	var made *lazy.Tensor // one that a scheme has just quantized
	var kept *lazy.Tensor // one that is still quantized as it was in the input
	var newlyPlain []string
	retyped, copyOnly := false, false
	for _, t := range after {
		old, layout := byName[t.Name], t.Checkpoint()
		switch {
		case t.CopyOnly != "":
			copyOnly = true
		case t.Quant == nil:
			retyped = retyped || old == nil || old.Type != t.Type()
			if old == nil && isLinearModule(t) || old != nil && old.Quant != nil {
				newlyPlain = append(newlyPlain, ModuleOf(t.Name))
			}
		case !layout.New:
			if err := checkDescribed(config, old, t); err != nil {
				return nil, err
			}
			kept = t
		case made != nil && made.Quant.Scheme != t.Quant.Scheme:
			return nil, mixedLayouts(made, t)
		default:
			made = t
		}
	}
	if usual := lazy.UsualFloat(after); retyped && !copyOnly && !usual.IsZero() {
		config = config.withType(usual)
	}
	switch {
	case made != nil && kept != nil:
		return nil, mixedLayouts(kept, made)
	case made != nil:
		scheme, _ := FindScheme(made.Quant.Scheme)
		return compressedConfig(config, after, scheme, notice)
	case kept != nil || copyOnly:
		return config.ignoring(newlyPlain), checkWholeModules(after, newlyPlain)
	case wasQuantized:
		return config.plain(), nil
	}
	return config, nil
}

// checkDescribed refuses codes that were read quantized, if the config's scheme may not apply to them under their
// present name. Old is the tensor that had that name in the input, or nil.
func checkDescribed(config *Config, old *format.Tensor, t *lazy.Tensor) error {
	const advice = "dequantize first and quantize last, or write to a .safetensors file"
	switch {
	case OriginOf(t.Native).Stored == nil:
		return fmt.Errorf("tensor %q would be codes from another file, which the config does not describe; %s", t.Name, advice)
	case old != nil && old.Quant == nil, old == nil && config.ignores(ModuleOf(t.Name)):
		return fmt.Errorf("tensor %q would be codes, and the config says that it is not quantized; %s", t.Name, advice)
	}
	return nil
}

func mixedLayouts(a, b *lazy.Tensor) error {
	return fmt.Errorf("tensor %q would be %s and %q newly %s, and the config describes one scheme; "+
		"dequantize first, and quantize once",
		a.Name, a.Quant.Scheme, b.Name, b.Quant.Scheme)
}

// checkWholeModules refuses a module with both codes and plain weights, as the stacked experts of gpt-oss could have.
func checkWholeModules(tensors []*lazy.Tensor, plain []string) error {
	plain = slices.Sorted(slices.Values(plain))
	for _, t := range tensors {
		if _, found := slices.BinarySearch(plain, ModuleOf(t.Name)); found && t.Quant != nil {
			return fmt.Errorf("tensor %q would stay quantized while the rest of its module does not, which the config cannot say; "+
				"dequantize it too", t.Name)
		}
	}
	return nil
}

// compressedConfig describes a model that a scheme has quantized, and lists the linear layers that it left as ignored.
func compressedConfig(config *Config, tensors []*lazy.Tensor, scheme Scheme, notice func(string)) (*Config, error) {
	if kind := config.modelType(); slices.Contains([]string{"gpt2", "openai-gpt", "imagegpt", "decision_transformer"}, kind) {
		return nil, fmt.Errorf("the layers of a %s model are Conv1D, not Linear, and no loader takes them in scheme %s",
			kind, scheme.Name)
	}
	const head = "lm_head"
	quantized, towers := map[string]bool{}, map[string]bool{}
	for _, t := range tensors {
		if t.Quant != nil {
			quantized[ModuleOf(t.Name)] = true
			towers[towerOf(t.Name)] = true
		}
	}
	var ignore []string
	if !quantized[head] {
		ignore = append(ignore, head) // even if it has no tensor: a tied head is still a Linear module
	} else if config.tiesHead() {
		return nil, fmt.Errorf("%s shares the weights of the embeddings, and so cannot be quantized; skip it", head)
	}
	for _, t := range tensors {
		if t.Quant == nil && len(t.Shape()) == 3 && strings.Contains(t.Name, ".experts.") && t.Type().IsFloat() {
			notice(fmt.Sprintf("experts that are stacked in one tensor of rank 3 do not fit scheme %s, and are left as they are",
				scheme.Name))
		}
		if q := t.Quant; q != nil && q.Block[0] > 1 && q.Block[0] < t.Shape()[0] && q.Block[1] == t.Shape()[1] {
			notice(fmt.Sprintf("compressed-tensors 0.14 cannot decode %s layers that are one block wide; "+
				"to run the model in transformers, skip them", scheme.Name))
		}
		if t.Quant != nil || !isLinearModule(t) {
			continue
		}
		module := ModuleOf(t.Name)
		if fused := fusedWith(module, quantized); fused != "" {
			notice(fmt.Sprintf("vLLM fuses %s, and loads the model only if each such set is quantized or left alone as a whole",
				fused))
		}
		if tower := towerOf(module); tower != "" && !towers[tower] {
			// Loaders give these modules other prefixes than the checkpoint does, so a pattern must match any prefix.
			module = `re:(.*\.)?` + regexp.QuoteMeta(tower) + `(\..*)?$`
		}
		ignore = append(ignore, module)
	}
	slices.SortFunc(ignore, func(a, b string) int { return cmp.Or(store.NaturalCompare(a, b), strings.Compare(a, b)) })
	return config.withScheme(scheme, slices.Compact(ignore)), nil
}

// fusedWith names the set of layers that vLLM fuses a plain module with, if one of them is quantized.
func fusedWith(module string, quantized map[string]bool) string {
	parent := ModuleOf(module) + "."
	for _, set := range [][]string{{"q_proj", "k_proj", "v_proj"}, {"gate_proj", "up_proj"}} {
		if slices.Contains(set, strings.TrimPrefix(module, parent)) &&
			slices.ContainsFunc(set, func(name string) bool { return quantized[parent+name] }) {
			return strings.Join(set, " with ")
		}
	}
	return ""
}

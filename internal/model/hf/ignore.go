package hf

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/store"
)

// A config applies its scheme to the modules that match its targets, less those in its ignore list.
// Both go by the names in the loaded model, which depend on the class and the version that load it.
// So every module is listed under all the names that the table has for it.

// moduleNames gives all the names of a tensor's module.
func (m *Model) moduleNames(t *lazy.Tensor) []string {
	pattern, numbers := patternOf(ModuleOf(t.Name)), numbersOf(t.Name)
	names := slices.Clone(m.namesOf(pattern))
	for i, name := range names {
		names[i] = nameOf(name, numbers)
	}
	return names
}

// targets lists what a scheme applies to. The class Linear is best where the table can list the exceptions:
// vLLM has its own names for some layers, such as Mixtral's experts, and would not find them by name.
func (m *Model) targets(tensors []*lazy.Tensor) (targets []string) {
	if m.known {
		return []string{"Linear"}
	}
	for _, t := range tensors {
		if t.Quant != nil {
			pattern := patternOf(ModuleOf(t.Name))
			for _, name := range m.namesOf(pattern) {
				targets = append(targets, entryFor(name)) // the ignore list has the blocks in which it is plain
			}
		}
	}
	return sortedSet(targets)
}

// quantizedModules is where in a model the quantized layers are, under all their names.
type quantizedModules struct {
	tensors  map[string]string // by module
	patterns map[string]bool
	holders  map[string]bool // the towers and the lists of experts
}

func (m *Model) findQuantized(tensors []*lazy.Tensor) quantizedModules {
	q := quantizedModules{tensors: map[string]string{}, patterns: map[string]bool{}, holders: map[string]bool{}}
	for _, t := range tensors {
		// There may be 100,000 layers of experts, and one stands for all those of its list.
		if t.Quant == nil || q.holders[expertsOf(ModuleOf(t.Name))] {
			continue
		}
		for _, name := range m.moduleNames(t) {
			q.tensors[name] = t.Name
			q.patterns[patternOf(name)] = true
			q.holders[m.towerOf(name)] = true
			q.holders[expertsOf(name)] = true
			delete(q.holders, "")
		}
	}
	return q
}

// ignoreList names the modules of some plain tensors.
func (m *Model) ignoreList(plain []*lazy.Tensor, quantized quantizedModules) ([]string, error) {
	entries := map[string]bool{}
	for _, t := range plain {
		for _, name := range m.moduleNames(t) {
			if other, found := quantized.tensors[name]; found {
				return nil, fmt.Errorf("tensor %q would be plain and %q quantized, and a loader may name either module %s; treat both alike",
					t.Name, other, name)
			}
			// A whole tower or list of experts gets one entry, which holds whatever a loader calls the layers inside.
			switch tower, experts := m.towerOf(name), expertsOf(name); {
			case tower != "" && !quantized.holders[tower]:
				name = `re:(.*\.)?` + regexp.QuoteMeta(tower) + `(\..*)?$`
			case experts != "" && !quantized.holders[experts]:
				name = `re:` + regexp.QuoteMeta(experts) + `(\..*)?$`
			}
			entries[name] = true
		}
	}
	return sortedSet(slices.Collect(maps.Keys(entries))), nil
}

// unstoredList names the linear layers that a loader may make although the checkpoint has no tensor for them.
func (m *Model) unstoredList(quantized quantizedModules) (entries []string) {
	unstored := expand(m.Unstored)
	if !m.known {
		unstored = append(unstored, "lm_head") // older versions of vLLM need every layer to be in one of the two lists
	}
	for _, pattern := range unstored {
		if quantized.patterns[pattern] {
			continue
		}
		for _, name := range m.namesOf(pattern) {
			entries = append(entries, entryFor(name))
		}
	}
	return entries
}

func sortedSet(names []string) []string {
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(store.NaturalCompare(a, b), strings.Compare(a, b)) })
	return slices.Compact(names)
}

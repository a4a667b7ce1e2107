package hf

import (
	"slices"
	"strings"
	"sync"
)

// kind is what a matrix of a checkpoint becomes in the loaded model.
type kind string

const (
	linearKind    kind = "linear"   // a linear layer that a scheme takes by default
	optionalKind  kind = "optional" // a linear layer that a scheme takes if only names it
	headKind      kind = "head"     // the same, unless it is tied to the embeddings
	embeddingKind kind = "embedding"
	routerKind    kind = "router"
	stackedKind   kind = "stacked"
	readKind      kind = "read"
	sharedKind    kind = "shared"
	convertedKind kind = "converted"
	otherKind     kind = "other"
)

// obstacles says why no loader takes the layers of a kind quantized. Each completes "tensor X ...".
var obstacles = map[kind]string{
	embeddingKind: "is an embedding, which loaders keep plain",
	routerKind:    "is a router, which loaders keep plain",
	stackedKind:   "holds stacked experts, which transformers cannot load quantized for this architecture",
	readKind:      "is used by the model's code without its layer, which would take the codes for values",
	sharedKind:    "is shared by several modules, so it cannot load quantized",
	convertedKind: "is cut up or rearranged by transformers as it loads, which would part the codes from their scales",
	otherKind:     "belongs to a module that is not Linear, such as Conv1D, and cannot load quantized",
}

// layer is the modules of one pattern.
type layer struct {
	kind   kind
	names  []string // the patterns that it goes by, in checkpoints and in loaded models
	limits []limit
}

// architecture is a row of the table, ready for use. Its maps have a key for each name that something goes by.
type architecture struct {
	row
	layers  map[string]*layer
	stacks  map[string]stack
	float32 map[string]bool
}

func newArchitecture(r row) *architecture {
	a := &architecture{row: r, layers: map[string]*layer{}, stacks: map[string]stack{}, float32: map[string]bool{}}
	for kind, patterns := range r.Layers {
		for _, pattern := range expand(patterns) {
			a.addLayer(kind, pattern)
		}
	}
	for _, limit := range r.Limits {
		for _, pattern := range expand(limit.Layers) {
			a.layers[pattern].limits = append(a.layers[pattern].limits, limit)
		}
	}
	for _, s := range r.Stacks {
		for _, pattern := range a.addLayer(stackedKind, s.Tensor).names {
			a.stacks[pattern] = s
		}
	}
	for _, pattern := range expand(r.Float32) {
		for _, name := range a.rename(pattern) {
			a.float32[name] = true
		}
	}
	return a
}

func (a *architecture) addLayer(kind kind, pattern string) *layer {
	added := &layer{kind: kind, names: a.rename(pattern)}
	for _, name := range added.names {
		a.layers[name] = added
	}
	return added
}

// rename gives a pattern, and what each rename makes of it.
func (a *architecture) rename(pattern string) []string {
	names := []string{pattern}
	for _, rename := range a.Renames {
		if rest, found := strings.CutPrefix(pattern+".", rename[0]); found {
			names = append(names, strings.TrimSuffix(rename[1]+rest, "."))
		}
	}
	return names
}

// namesOf gives the patterns that the modules of a pattern go by, also if the table does not list them.
func (a *architecture) namesOf(pattern string) []string {
	if known := a.layers[pattern]; known != nil {
		return known.names
	}
	return a.rename(pattern)
}

// towerOf gives the component of a name that puts it in a tower, or "".
func (a *architecture) towerOf(name string) string {
	for component := range strings.SplitSeq(name, ".") {
		if slices.Contains(a.Towers, component) {
			return component
		}
	}
	return ""
}

// layerEnding finds the layer of a model that is nested, under some prefix, in another.
// If the layer has names that end in other ways, the names in the outer model are not known, and it counts as converted.
func (a *architecture) layerEnding(pattern string) *layer {
	for ending, more := pattern, true; more; _, ending, more = strings.Cut(ending, ".") {
		found := a.layers[ending]
		if found == nil {
			continue
		}
		endsOtherwise := func(name string) bool { return !strings.HasSuffix(name, ending) && !strings.HasSuffix(ending, name) }
		if obstacles[found.kind] == "" && slices.ContainsFunc(found.names, endsOtherwise) {
			return &layer{kind: convertedKind}
		}
		return found
	}
	return nil
}

// usualKinds gives, for the last component of a name, the kind that most rows of the table have under it.
// It keeps the embeddings, routers and heads of an unknown architecture from being taken for linear layers.
var usualKinds = sync.OnceValue(func() map[string]kind {
	counts := map[string]map[kind]int{}
	for _, line := range table() {
		for each, patterns := range line.architecture().Layers {
			for _, pattern := range expand(patterns) {
				last := lastOf(pattern)
				if counts[last] == nil {
					counts[last] = map[kind]int{}
				}
				counts[last][each]++
			}
		}
	}
	usual := map[string]kind{}
	for last, count := range counts {
		total := 0
		for _, n := range count {
			total += n
		}
		for _, kind := range []kind{embeddingKind, routerKind, headKind} {
			if 2*count[kind] > total {
				usual[last] = kind
			}
		}
	}
	return usual
})

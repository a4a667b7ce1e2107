package hf

import (
	"slices"
	"strings"
	"sync"
)

// role is what a matrix of a checkpoint becomes in the loaded model.
type role string

const (
	linearRole    role = "linear"   // a linear layer that a scheme takes by default
	optionalRole  role = "optional" // a linear layer that a scheme takes if only names it
	headRole      role = "head"     // the same, unless it is tied to the embeddings
	embeddingRole role = "embedding"
	routerRole    role = "router"
	stackedRole   role = "stacked"
	readRole      role = "read"
	sharedRole    role = "shared"
	convertedRole role = "converted"
	otherRole     role = "other"
)

// obstacles says why no loader takes the layers of a role quantized. Each completes "tensor X ...".
var obstacles = map[role]string{
	embeddingRole: "is an embedding, which loaders keep plain",
	routerRole:    "is a router, which loaders keep plain",
	stackedRole:   "holds stacked experts, which transformers cannot load quantized for this architecture",
	readRole:      "is used by the model's code without its layer, which would take the codes for values",
	sharedRole:    "is shared by several modules, so it cannot load quantized",
	convertedRole: "is cut up or rearranged by transformers as it loads, which would part the codes from their scales",
	otherRole:     "belongs to a module that is not Linear, such as Conv1D, and cannot load quantized",
}

// layer is the modules of one pattern.
type layer struct {
	role   role
	names  []string // the patterns that it goes by, in checkpoints and in loaded models
	limits []limit
	// isGuess is set if the role is only the usual one for the last component of the name.
	isGuess bool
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
	for role, patterns := range r.Layers {
		for _, pattern := range expand(patterns) {
			a.addLayer(role, pattern)
		}
	}
	for _, limit := range r.Limits {
		for _, pattern := range expand(limit.Layers) {
			a.layers[pattern].limits = append(a.layers[pattern].limits, limit)
		}
	}
	for _, s := range r.Stacks {
		for _, pattern := range a.addLayer(stackedRole, s.Tensor).names {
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

func (a *architecture) addLayer(role role, pattern string) *layer {
	added := &layer{role: role, names: a.rename(pattern)}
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

// layerEnding finds the layer whose name a pattern ends with. That is how a submodel's layers appear in an unknown model.
// If transformers renames the layer, a config could not name it there, so it counts as converted and stays plain.
func (a *architecture) layerEnding(pattern string) *layer {
	for ending, more := pattern, true; more; _, ending, more = strings.Cut(ending, ".") {
		found := a.layers[ending]
		if found == nil {
			continue
		}
		endsOtherwise := func(name string) bool { return !strings.HasSuffix(name, ending) && !strings.HasSuffix(ending, name) }
		if obstacles[found.role] == "" && slices.ContainsFunc(found.names, endsOtherwise) {
			return &layer{role: convertedRole}
		}
		return found
	}
	return nil
}

// usualRoles gives, for the last component of a name, the role that most rows of the table have under it.
// It keeps the embeddings, routers and heads of an unknown architecture from being taken for linear layers.
var usualRoles = sync.OnceValue(func() map[string]role {
	counts := map[string]map[role]int{}
	for _, line := range table() {
		for each, patterns := range line.architecture().Layers {
			for _, pattern := range expand(patterns) {
				last := lastOf(pattern)
				if counts[last] == nil {
					counts[last] = map[role]int{}
				}
				counts[last][each]++
			}
		}
	}
	const leastRows = 3
	usual := map[string]role{}
	for last, count := range counts {
		total := 0
		for _, n := range count {
			total += n
		}
		for _, role := range []role{embeddingRole, routerRole, headRole} {
			if count[role] >= leastRows && 2*count[role] > total {
				usual[last] = role
			}
		}
	}
	return usual
})

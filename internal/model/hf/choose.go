package hf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
)

// Choice decides which tensors of one model a scheme takes.
type Choice struct {
	Scheme Scheme
	Model  *Model
	// Alone is set if the file has one tensor, which the scheme is then meant for, whatever its name.
	Alone bool
	// Only has the stage's globs. One that spells out the last component of a name overrules a guess about it.
	Only []string
}

// Obstacle says why the scheme cannot take t, in words that complete "tensor X ...". It is empty if it can.
func (c *Choice) Obstacle(t *lazy.Tensor) string {
	m := c.Model
	layer := m.layerOfTensor(t.Name)
	if layer != nil && layer.isGuess && layer.role != headRole && c.isSpelledOut(t) {
		layer = nil
	}
	switch {
	case t.Shape().Count() == 0:
		return "has no elements"
	case c.Alone && len(t.Shape()) == 2 && m.config == nil:
		return ""
	case layer != nil && layer.isGuess && layer.role != headRole && isMatrix(t):
		return fmt.Sprintf("is named as the %s of most models is; if it is a linear layer, give only: %q",
			layer.role, "*"+lastOf(ModuleOf(t.Name))+".weight")
	case layer != nil && obstacles[layer.role] != "" && len(t.Shape()) >= 2:
		return obstacles[layer.role]
	case !isMatrix(t):
		return "is not the weight of a linear layer, which holds floats of rank 2 and is named *.weight"
	case layer == nil && m.known:
		return "belongs to no layer that tproc knows in architecture " + m.describe()
	case layer != nil && layer.role == headRole && m.config.mayTieHead():
		return "is a head that the config may tie to the embeddings, so it cannot load quantized"
	}
	if limit := c.limitOn(t, quantizedState); limit != nil {
		return fmt.Sprintf("cannot be loaded by %s in scheme %s", limit.program(), c.Scheme.Name)
	}
	return ""
}

func (c *Choice) isSpelledOut(t *lazy.Tensor) bool {
	ending := lastOf(ModuleOf(t.Name)) + ".weight"
	return slices.ContainsFunc(c.Only, func(glob string) bool { return strings.HasSuffix(glob, ending) })
}

func (c *Choice) limitOn(t *lazy.Tensor, state state) *limit {
	return c.Scheme.Runtime.limitOn(c.Model.layerOfTensor(t.Name), c.Scheme.Name, state)
}

// Prefers reports whether the scheme takes t when it has no only.
func (c *Choice) Prefers(t *lazy.Tensor) bool {
	return c.Model.known && c.Model.is(t, linearRole) && c.Obstacle(t) == "" && !c.isFusedWithPlain(t)
}

// isFusedWithPlain reports whether vLLM would fuse t with a layer that the scheme leaves by default.
func (c *Choice) isFusedWithPlain(t *lazy.Tensor) bool {
	pattern := patternOf(ModuleOf(t.Name))
	parent := strings.TrimSuffix(pattern, lastOf(pattern))
	return slices.ContainsFunc(c.Model.fusedSetOf(pattern), func(last string) bool {
		other := c.Model.layerOf(parent + last)
		return other != nil && (other.role != linearRole || c.Scheme.Runtime.limitOn(other, c.Scheme.Name, quantizedState) != nil)
	})
}

// Check looks at all the tensors that a stage's only and skip select, and refuses a choice that is unclear,
// or that would not make the model much smaller. Named says that the stage has an only.
func (c *Choice) Check(selected []*lazy.Tensor, named bool) error {
	named = named || c.Alone
	// No layer of a known model would be found under such names.
	if c.Model.known {
		if err := cmp.Or(checkWrappers(selected), c.Model.checkOuterModule(selected)); err != nil {
			return err
		}
	}
	if !named && !c.Model.known {
		return c.unknownError(selected)
	}
	var taken, left []*lazy.Tensor
	for _, t := range selected {
		switch {
		case named && c.Obstacle(t) == "" || c.Prefers(t):
			taken = append(taken, t)
		case c.isExpected(t):
			left = append(left, t)
		}
	}
	// A few such layers are no surprise, as norms and embeddings are not.
	const mostLeft = 0.25
	if share := valuesIn(left) / (valuesIn(left) + valuesIn(taken)); share > mostLeft {
		return c.leftError(left, share, len(taken) > 0)
	}
	return c.checkShapes(taken)
}

// isExpected reports whether t is one of the large tensors in a model's blocks, which a user expects a scheme to shrink.
func (c *Choice) isExpected(t *lazy.Tensor) bool {
	pattern := patternOf(t.Name)
	layer := c.Model.layerOfTensor(t.Name)
	switch {
	case len(t.Shape()) < 2 || !isInBlock(pattern) || c.Model.towerOf(t.Name) != "":
		return false
	case layer == nil:
		return isMatrix(t) || len(t.Shape()) == 3 && strings.Contains(pattern, "experts")
	}
	return !slices.Contains([]role{optionalRole, headRole, embeddingRole, routerRole}, layer.role)
}

func valuesIn(tensors []*lazy.Tensor) (count float64) {
	for _, t := range tensors {
		count += float64(t.Shape().Count())
	}
	return count
}

// leftError explains why a large share of the model would stay plain.
func (c *Choice) leftError(left []*lazy.Tensor, share float64, takesOthers bool) error {
	blocked := slices.DeleteFunc(slices.Clone(left), func(t *lazy.Tensor) bool { return c.Obstacle(t) == "" })
	if len(blocked) == 0 {
		return fmt.Errorf("%.0f%% of the weights in the model's blocks would stay plain, since vLLM fuses them with layers that must; "+
			"quantize only the rest, with skip: %s", 100*share, lazy.GlobsFor(left))
	}
	largest := slices.MaxFunc(blocked, func(a, b *lazy.Tensor) int { return int(a.Shape().Count() - b.Shape().Count()) })
	var remedies []string
	if limit := c.limitOn(largest, quantizedState); limit != nil {
		remedies = limit.remedies(c.Model.layerOfTensor(largest.Name), c.Scheme.Name)
	}
	if takesOthers && c.limitOn(largest, plainState) == nil {
		remedies = append(remedies, "quantize only the rest, with skip: "+lazy.GlobsFor(left))
	}
	if remedies == nil {
		remedies = []string{"use a cast, or the runtime's own quantization"}
	}
	return fmt.Errorf("%.0f%% of the weights in the model's blocks would stay plain: tensor %q %s; %s",
		100*share, largest.Name, c.Obstacle(largest), strings.Join(remedies, ", or "))
}

// unknownError asks for the layers of a model that is not in the table.
func (c *Choice) unknownError(tensors []*lazy.Tensor) error {
	cause := "tproc does not know which tensors of architecture " + c.Model.describe() + " are linear layers; name them"
	switch {
	case c.Model.config == nil:
		cause = "without a config.json it is not clear which tensors are linear layers; give the model's folder, or name them"
	case c.Model.config.modelType() == "":
		cause = "the config has no model_type, so it is not clear which tensors are linear layers; name them"
	}
	likely := slices.DeleteFunc(slices.Clone(tensors), func(t *lazy.Tensor) bool { return !c.isExpected(t) || c.Obstacle(t) != "" })
	if len(likely) == 0 {
		return errors.New(cause + " with only")
	}
	return fmt.Errorf("%s, if the model's code has these as nn.Linear, with only: %s", cause, lazy.GlobsFor(likely))
}

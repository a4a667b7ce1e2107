package hf

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
)

// This file refuses the layers whose shapes do not suit a scheme.

// checkShapes refuses layers that are not made of whole blocks. Runtimes infer the block from the shapes, and would get it wrong.
func (c *Choice) checkShapes(taken []*lazy.Tensor) error {
	s := c.Scheme
	isUneven := func(t *lazy.Tensor) bool { return t.Shape()[0]%s.Block[0] != 0 || t.Shape()[1]%s.Block[1] != 0 }
	if s.Block == nil || !slices.ContainsFunc(taken, isUneven) {
		return nil
	}
	first := taken[slices.IndexFunc(taken, isUneven)]
	need := fmt.Sprintf("both sides to be multiples of %d", s.Block[1])
	if s.hasGroups() {
		need = fmt.Sprintf("a width that its group of %d divides", s.Block[1])
	}
	remedy := "leave such layers as they are with skip: " + c.skipList(taken, isUneven)
	for _, group := range []int64{32, 64} {
		if s.hasGroups() && !slices.ContainsFunc(taken, func(t *lazy.Tensor) bool { return t.Shape()[1]%group != 0 }) {
			remedy = fmt.Sprintf("use group: %d, or leave such layers as they are with skip: %s", group, c.skipList(taken, isUneven))
		}
	}
	return fmt.Errorf("scheme %s needs %s, and tensor %q has shape %v; %s", s.Name, need, first.Name, first.Shape(), remedy)
}

// checkDecodable refuses a layer that is one block wide and several high, whose scales look like one for each row.
func (c *Choice) checkDecodable(t *lazy.Tensor, all []*lazy.Tensor) error {
	s := c.Scheme
	isNarrow := func(t *lazy.Tensor) bool {
		q := t.Quant
		return q != nil && q.Block[0] > 1 && q.Block[0] < t.Shape()[0] && q.Block[1] == t.Shape()[1]
	}
	if !isNarrow(t) || s.Runtime == vllm {
		return nil
	}
	return fmt.Errorf("tensor %q has shape %v, and compressed-tensors cannot decode a layer of scheme %s that is one block wide; "+
		"leave such layers as they are with skip: %s, or say that only vLLM will load the model, with runtime: vllm",
		t.Name, t.Shape(), s.Name, c.skipList(all, isNarrow))
}

// skipList writes the globs for the tensors that are unfit, and for those that vLLM fuses with them.
func (c *Choice) skipList(tensors []*lazy.Tensor, isUnfit func(*lazy.Tensor) bool) string {
	unfit := map[string]bool{}
	for _, t := range tensors {
		if isUnfit(t) {
			unfit[c.Model.fusedName(ModuleOf(t.Name))] = true
		}
	}
	return lazy.GlobsFor(slices.DeleteFunc(slices.Clone(tensors), func(t *lazy.Tensor) bool {
		return !isMatrix(t) && !isUnfit(t) || !unfit[c.Model.fusedName(ModuleOf(t.Name))]
	}))
}

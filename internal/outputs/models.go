package outputs

import (
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/model/llama"
	"github.com/tproc/tproc/io/format"
)

// keepLoadable looks after a model that is written in format f, and not as a file set.
// It amends the markers that would misdescribe the weights, and refuses weights that are known not to run.
func keepLoadable(g *Group, f *format.Format) error {
	before := g.Source.Files[0].Tensors
	if err := llama.CheckTypes(&g.File, before); err != nil {
		return errs.InvalidIn(g.Name(), err)
	}
	if !g.Source.Files[0].Format.Checkpoints {
		return nil
	}
	if err := hf.CheckFlags(before, g.Tensors, f); err != nil {
		return errs.InvalidIn(g.Name(), err)
	}
	g.Header.Metadata = hf.UpdateMetadata(g.Header.Metadata, before, g.Tensors, f)
	flags := hf.FalseFlags(before, g.Tensors, f)
	g.Tensors = slices.DeleteFunc(g.Tensors, func(t *lazy.Tensor) bool { return slices.Contains(flags, t) })
	return nil
}

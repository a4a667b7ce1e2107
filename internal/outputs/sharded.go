package outputs

import (
	"errors"
	"maps"
	"sync"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/io/format"
)

// Other programs read several files of some formats as one table. This file refuses outputs that they would then misread.

// checkSharded is for a group whose files have been laid out.
func (a *Arranger) checkSharded(g *Group, f *format.Format) error {
	if a.Inputs < 2 || !g.InputFormat().Sharded || !f.Tabular || len(g.Files) == 0 {
		return nil
	}
	if err := checkSharedScales(g, f); err != nil || !a.TakesAll() {
		return err
	}
	return a.partitions.add(g.Name(), inputs.LostPartitions(g.Source.Files[0], g.Files[0].Path))
}

// checkSharedScales refuses scales that would differ from file to file, and lie in the metadata.
// A reader of the folder keeps the metadata of one file only.
func checkSharedScales(g *Group, f *format.Format) error {
	for _, t := range g.Tensors {
		if f.Sharded && t.Quant != nil && t.Quant.Measured && t.Shape().Count() > 0 && !hasParameterColumns(t) {
			return &errs.Error{File: g.Name(), Tensor: t.Name, Invalid: true, Err: errors.New(
				"each file would get scales of its own, and programs that read them all as one table would keep only the first's; " +
					"give quantize across: files or axis: 0, or convert one file at a time")}
		}
	}
	return nil
}

// lostPartitions records the values that the first input has only in the names of its folders, and its output does not.
type lostPartitions struct {
	mu     sync.Mutex
	values map[string]string
}

// add refuses an input whose rows could no longer be told from those of the first.
func (p *lostPartitions) add(input string, values map[string]string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.values == nil {
		p.values = maps.Clone(values)
	}
	if keys := inputs.DifferingKeys(p.values, values); keys != nil {
		return inputs.LostPartitionError(input, keys[0])
	}
	return nil
}

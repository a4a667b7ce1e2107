package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/execute"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/outputs"
)

// task is an input that may be shared by several shards, with its outputs laid out.
type task struct {
	*execute.Task
	// axes has the one along which the shards cut each tensor, by its name. It is empty unless they share the input.
	// Tensors of one name in different parts share an entry: any axis gives the right bytes, and only speed depends on it.
	axes     map[string]int
	cutCosts map[string][]int64 // from which those were chosen
	shards   int64
	kept     []bool // by file: it is a tree that is published already, and needs no more work
}

// withTask is execute.Executor.WithTask for an input that the given number of shards work on.
func withTask(ctx context.Context, e *execute.Executor, s *inputs.Source, shards int, do func(*task) error) error {
	t := &task{axes: map[string]int{}, cutCosts: map[string][]int64{}, shards: int64(shards)}
	// The axes are chosen before any pass, since what a pass leaves behind depends on the shard's memory.
	chooseAxes := func(tensors []*lazy.Tensor) {
		for _, each := range tensors {
			if each.Irregular() != nil {
				continue
			}
			costs := engine.CutCosts(each.Data, t.shards)
			t.cutCosts[each.Name] = costs
			t.axes[each.Name] = 0
			if costs != nil {
				t.axes[each.Name] = slices.Index(costs, slices.Min(costs))
			}
		}
	}
	if shards < 2 {
		chooseAxes = nil
	}
	return e.WithTask(ctx, s, chooseAxes, func(laidOut *execute.Task) error {
		t.Task = laidOut
		if shards > 1 {
			t.PublishedByShard = func(path string) bool {
				return slices.ContainsFunc(t.Files, func(f *outputs.File) bool { return f.Path == path && writerOf(f) == oneShard })
			}
		}
		t.kept = make([]bool, len(t.Files))
		for i, file := range t.Files {
			var err error
			if t.kept[i], err = e.KeepsTree(ctx, t.Task, file); err != nil {
				return err
			}
		}
		return do(t)
	})
}

// key is equal for two shards only if their slices of the task fit together.
func (t *task) key(shards int) string {
	text := fmt.Appendf(nil, "%v %d %v", t.Digest, shards, t.axes)
	for _, file := range t.Files {
		text = fmt.Appendf(text, " %d %d", writerOf(file), file.Layout.Size)
		for _, grid := range file.Layout.Grids {
			text = fmt.Appendf(text, " %d", t.axisOfFiles(grid.Tensor.Name, grid.Tensor.Shape.Grid(grid.File)))
		}
	}
	return label.Hash(text).String()
}

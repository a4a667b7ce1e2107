package zarr

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

func (p *planner) layout(documents []document) (*format.Layout, error) {
	layout := &format.Layout{Size: -1, Notices: p.notices}
	for _, o := range p.outputs {
		grid, memory, err := o.fitWriters(p.options)
		if err != nil {
			return nil, inTensor(o.path, err)
		}
		layout.Uncompressed += o.tensor.Bytes()
		layout.Memory = max(layout.Memory, memory)
		layout.Grids = append(layout.Grids, grid)
	}
	layout.Write = func(ctx context.Context, out store.Output, data format.Filler) error {
		tree, ok := out.(format.TreeOutput)
		if !ok {
			return errors.New("a Zarr store is a folder, and cannot be written here")
		}
		// One array is written at a time, so that its writers can have all the memory.
		var spare encoders
		for i, o := range p.outputs {
			newWriter := func() format.ChunkWriter { return &writer{array: o.array, tree: tree, spare: &spare} }
			if err := data.FillChunks(ctx, format.ChunkedOutput{TensorGrid: layout.Grids[i], NewWriter: newWriter}); err != nil {
				return err
			}
		}
		for _, f := range p.others {
			if err := tree.PutLast(f.key, f.content); err != nil {
				return err
			}
		}
		for _, d := range documents {
			if err := tree.PutLast(d.key(), d.content.Text()); err != nil {
				return err
			}
		}
		return nil
	}
	return layout, nil
}

// encoders keeps those that no writer is using, for the next array.
type encoders struct {
	mu   sync.Mutex
	idle []*encoder
}

// take drops the idle encoders if they are of another kind.
func (e *encoders) take(a *array) (*encoder, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	kind := a.encoderKind()
	e.idle = slices.DeleteFunc(e.idle, func(idle *encoder) bool { return idle.encoderKind != kind })
	if len(e.idle) == 0 {
		return kind.newEncoder()
	}
	taken := e.idle[len(e.idle)-1]
	e.idle = e.idle[:len(e.idle)-1]
	return taken, nil
}

func (e *encoders) give(idle *encoder) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.idle = append(e.idle, idle)
}

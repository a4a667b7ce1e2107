package cluster

import (
	"context"
	"errors"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/execute"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// This file divides an output that is a folder of chunks. Each shard writes whole files of it, so no two touch the same one.

// boxes passes over such an output, and returns the shard's box of each tensor of which it writes some files.
func (c *cutter) boxes(file *outputs.File) map[*format.Tensor]engine.Box {
	own := map[*format.Tensor]engine.Box{}
	var axis int
	var from, to, steps int64
	for _, grid := range file.Layout.Grids {
		t := grid.Tensor
		files := t.Shape.Grid(grid.File)
		// Parameters come after their codes, and are cut in the same proportions.
		if p := file.Filler.PayloadOf(t); !p.IsParameter {
			axis, steps = c.axisOfFiles(p.Family.Name, files), 1
			if axis < len(files) && t.Shape.Count() > 0 {
				steps = files[axis]
			}
			from, to = c.advance(sizeOnLine(t), steps)
		}
		box := engine.Whole(t.Shape.Clone())
		if axis >= len(files) {
			if from < to && to == steps {
				own[t] = box
			}
			continue
		}
		place := func(step int64) int64 { return min(scaled(files[axis], step, steps)*grid.File[axis], t.Shape[axis]) }
		box.Start[axis], box.Shape[axis] = place(from), place(to)-place(from)
		if box.Shape.Count() > 0 {
			own[t] = box
		}
	}
	return own
}

// axisOfFiles gives the axis that is cheapest to cut, if those with too few files count as leaving some shards idle.
func (t *task) axisOfFiles(name string, files []int64) (best int) {
	costs := t.cutCosts[name]
	cost := func(axis int) int64 { return costs[axis] / min(max(files[axis], 1), t.shards) }
	for axis := range min(len(files), len(costs)) {
		if cost(axis) < cost(best) {
			best = axis
		}
	}
	return best
}

// writeShare writes the shard's files of the output with an index.
func (s *shard) writeShare(ctx context.Context, file *outputs.File, own map[*format.Tensor]engine.Box, note *inputNote, index int) error {
	trees, err := s.Stores.Trees(file.Path)
	if err != nil {
		return err
	}
	share, err := trees.CreateShare(s.Lasting, store.SharedFile{Output: file.Path, Key: note.Key}, s.Shard.Index)
	if err != nil {
		return err
	}
	defer share.Discard()
	if err := file.Layout.Write(ctx, chunksOnly{TreeWriter: share}, boxFiller{file.Filler, own}); err != nil {
		return err
	}
	kept, err := share.Keep()
	if err == nil {
		note.Files[index] = &fileNote{Share: &kept}
		s.CountWritten(nil, kept.Bytes)
	}
	return err
}

// boxFiller writes the chunks of some boxes, and no others.
type boxFiller struct {
	*outputs.Filler
	boxes map[*format.Tensor]engine.Box
}

// FillChunks implements format.Filler.
func (f boxFiller) FillChunks(ctx context.Context, to format.ChunkedOutput) error {
	box, found := f.boxes[to.Tensor]
	if !found {
		return nil
	}
	return f.Compute(ctx, to.Tensor, engine.Destination{Chunks: &to, Box: &box})
}

// chunksOnly is a format.TreeOutput that drops the metadata, which is for the finish to write.
type chunksOnly struct{ store.TreeWriter }

func (chunksOnly) PutLast(string, []byte) error       { return nil }
func (chunksOnly) Seekable() bool                     { return false }
func (chunksOnly) Write([]byte) (int, error)          { return 0, errors.ErrUnsupported }
func (chunksOnly) WriteAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }

// joinShares adds the metadata to the files that the shards wrote for the output with an index.
func (f *finisher) joinShares(ctx context.Context, t *task, index int, notes []*inputNote) (*execute.Written, error) {
	file := t.Files[index]
	if t.kept[index] {
		return &execute.Written{File: file}, nil
	}
	var shares []store.Share
	size := int64(0)
	for _, note := range notes {
		if work := note.Files[index]; work != nil {
			shares = append(shares, *work.Share)
			size += work.Share.Bytes
		}
	}
	w, err := f.WriteTree(ctx, file, t.Digest, boxFiller{Filler: file.Filler}, func(trees store.TreeStore) (store.PendingTree, error) {
		return trees.JoinShares(f.Lasting, store.SharedFile{Output: file.Path, Key: notes[0].Key}, shares)
	})
	w.Size += size
	return w, err
}

func (p *Plan) hasShare(ctx context.Context, tree store.SharedFile, share *store.Share) (bool, error) {
	trees, err := p.Stores.Trees(tree.Output)
	if err != nil || share == nil {
		return false, err
	}
	return trees.HasShare(ctx, tree, *share)
}

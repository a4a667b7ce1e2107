package pipeline

import (
	"context"
	"fmt"
	"sync"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/sidecar"
)

// shardRun is one shard at work.
type shardRun struct {
	*run
	division *division
	path     string // of its record
	earlier  record // from another run of the same shard

	noting sync.Mutex
	record record
}

// runShard publishes the units that are the shard's alone, does its part of the others, and then leaves its record.
func (r *run) runShard(ctx context.Context, survey *survey) (err error) {
	rs, ok := r.recordsOf(survey)
	if !ok {
		return nil // the failures say why
	}
	s := &shardRun{run: r, division: survey.assign(r.Shard), path: rs.path(r.Shard), record: record{Units: map[int]*unitNote{}}}
	if s.earlier, err = r.readRecord(ctx, s.path); err != nil {
		return err
	}
	r.processAll(ctx, survey, s.processPart)
	if err := r.settle(); err != nil || ctx.Err() != nil || len(r.failures) > 0 && !r.KeepGoing {
		return err
	}
	return r.writeRecord(s.path, s.record)
}

func (s *shardRun) processPart(ctx context.Context, u *surveyed, src *source) error {
	shards := len(s.division.shardsOf(u.index))
	if shards == 1 {
		return s.process(ctx, u, src)
	}
	return s.withTask(ctx, src, shards, func(t *task) error {
		if skip, err := s.skips(ctx, u, t); skip || err != nil {
			return err
		}
		key, earlier := t.key(s.Shard.Count), s.earlier.Units[u.index]
		intact, err := s.holds(ctx, t, key, earlier)
		if err == nil && earlier != nil && !intact {
			// Were this run killed, its first bytes could make the old record look true again.
			err = s.commitNow(s.path, store.Step{Path: s.path})
		}
		if err != nil {
			return err
		}
		note := &unitNote{Key: key, Files: map[int]*fileNote{}, Sidecars: map[int]*fileNote{}}
		if intact && s.Resume && !s.recipe.opaque {
			note.Files, note.Sidecars = earlier.Files, earlier.Sidecars
		}
		if err := s.writeParts(ctx, t, note); err != nil {
			return err
		}
		s.noting.Lock()
		defer s.noting.Unlock()
		s.record.Units[u.index] = note
		return nil
	})
}

// writeParts does the shard's part of each output, but for those that the note has already.
func (s *shardRun) writeParts(ctx context.Context, t *task, note *unitNote) (err error) {
	cutter := t.newCutter(s.division.stretchOf(s.Shard.Index, t.index), s.division.share())
	reused, worked := len(note.Files) > 0, false
	for i := 0; err == nil && i < len(t.outputs); i++ {
		switch o := t.outputs[i]; o.role() {
		case staged:
			if slices := cutter.slices(o); len(slices) > 0 && note.Files[i] == nil {
				worked, err = true, s.stage(ctx, o, slices, note, i)
			}
		case solid:
			if !cutter.owns(o) {
				continue
			}
			var skip bool
			if skip, err = s.maySkip(ctx, t.digest, o.paths()); skip {
				reused = true
			} else if err == nil {
				worked, err = true, s.publishSolid(ctx, t, o)
			}
		case finished:
		}
	}
	if reused && !worked {
		s.skipped()
	}
	return t.verdict(ctx, err)
}

func (s *shardRun) publishSolid(ctx context.Context, t *task, o *output) error {
	w, err := s.write(ctx, o, t.digest)
	removals, err := s.readyToPublish(ctx, t, []*output{o}, err)
	if err == nil && removals != nil {
		err = s.retire(ctx, t, removals)
	}
	if err != nil {
		w.discard()
		return err
	}
	s.publish(t.unit, w)
	return nil
}

// retire takes the removals of a task's commit, so that no old index leads to new weights.
func (s *shardRun) retire(ctx context.Context, t *task, removals []store.Step) error {
	if done, err := s.upToDate(ctx, t.digest, t.paths[len(t.paths)-1:]); done || err != nil {
		return err // the last to be published is of this plan already
	}
	return s.commitNow(t.paths[0], removals...)
}

// stage writes slices of the codes, and then the parameters of their blocks.
func (s *shardRun) stage(ctx context.Context, o *output, slices map[*family]slice, note *unitNote, index int) error {
	fill := func(path string, layout *format.Layout, into *fileNote) error {
		file, err := s.openShared(ctx, o, store.SharedFile{Output: path, Key: note.Key}, layout.Size)
		if err != nil {
			return err
		}
		// The first slice of a join need not touch every input.
		f := &sliceFiller{filler: o.filler, slices: slices, file: file, note: into, checkedByFirst: s.Input.Join == ""}
		if err := layout.Write(ctx, f, f); err != nil {
			file.Discard()
			return err
		}
		s.published(nil, f.bytes.Load())
		return file.Keep()
	}
	codes := &fileNote{}
	if note.Files[index] = codes; o.withSidecar {
		o.filler.fingerprint = &codes.Fingerprint
	}
	if err := fill(o.path, o.layout, codes); err != nil || !o.withSidecar {
		return err
	}
	layout, err := sidecar.Plan(o.sidecar, o.file.Tensors[0], 0)
	if err != nil {
		return err
	}
	note.Sidecars[index] = &fileNote{}
	return fill(o.sidecar.Path(), layout, note.Sidecars[index])
}

// openShared opens the shared file of an output or of its sidecar.
func (s *shardRun) openShared(ctx context.Context, o *output, name store.SharedFile, size int64) (store.Shared, error) {
	// A finish that has begun keeps the files that it began with. Only a stage written in Go could give other bytes now.
	if s.recipe.opaque {
		sealed, err := s.local.IsSealed(ctx, name)
		if sealed {
			err = fmt.Errorf("a finish has begun to publish %s; complete that first", o.path)
		}
		if err != nil {
			return nil, err
		}
	}
	file, err := s.local.OpenShared(ctx, name, size)
	if err != nil {
		return nil, err
	}
	if name.Output == o.path {
		err = store.DefaultAccess(file, o.accessOf)
	} else {
		err = store.InheritAccess(file, o.target)
	}
	if err != nil {
		file.Discard()
	}
	return file, err
}

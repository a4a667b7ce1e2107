package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/tproc/tproc/internal/execute"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/plan"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/sidecar"
)

// shard is one shard at work.
type shard struct {
	*execute.Executor
	plan     *Plan
	division *division
	path     string // of its record
	earlier  record // from another run of the same shard

	mu     sync.Mutex
	record record
}

// RunShard publishes the inputs that are the job's shard's alone, does its slices of the others, and then leaves its record.
func (p *Plan) RunShard(ctx context.Context, e *execute.Executor) (err error) {
	names, ok := p.recordNames()
	if !ok {
		return nil // the failures say why
	}
	s := &shard{Executor: e, plan: p, division: p.assign(), path: names.path(p.Shard), record: record{Inputs: map[int]*inputNote{}}}
	if s.earlier, err = p.readRecord(ctx, s.path); err != nil {
		return err
	}
	if err := e.ProcessAll(ctx, s.process); err != nil {
		return err
	}

	// The record must not be there before the work is.
	if err := p.Stores.Close(); err != nil || ctx.Err() != nil || len(p.Report.Failures()) > 0 && !p.KeepGoing {
		return err
	}
	text, err := json.Marshal(s.record)
	if err != nil {
		return err
	}
	return p.Stores.Publish(ctx, s.path, text, nil)
}

func (s *shard) process(ctx context.Context, item *plan.Item, source *inputs.Source) error {
	shards := len(s.division.shardsOf(item.Index))
	if shards == 1 {
		return s.Process(ctx, item, source)
	}
	return withTask(ctx, s.Executor, source, shards, func(t *task) error {
		if skip, err := s.Skips(ctx, item, t.Task); skip || err != nil {
			return err
		}
		note, err := s.startNote(ctx, t)
		if err == nil {
			err = s.writeFiles(ctx, t, note)
		}
		if err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.record.Inputs[item.Index] = note
		return nil
	})
}

// startNote returns the note for a task. It is empty unless the shard resumes work that is still there.
func (s *shard) startNote(ctx context.Context, t *task) (*inputNote, error) {
	note := &inputNote{Key: t.key(s.Shard.Count), Files: map[int]*fileNote{}, Sidecars: map[int]*fileNote{}}
	earlier := s.earlier.Inputs[t.Index]
	intact, err := s.plan.isIntact(ctx, t, note.Key, earlier)
	if err == nil && earlier != nil && !intact {
		// If this run were killed, its first bytes could make the old record look true again.
		err = s.Stores.Commit(s.Lasting, s.path, store.Step{Path: s.path})
	}
	if intact && s.MayResume() {
		note.Files, note.Sidecars = earlier.Files, earlier.Sidecars
	}
	return note, err
}

// writeFiles does the shard's work on each file of a task, except those that the note has already.
func (s *shard) writeFiles(ctx context.Context, t *task, note *inputNote) (err error) {
	cutter := t.cutterFor(s.division, s.Shard.Index)
	reused, worked := len(note.Files) > 0, false
	for i := 0; err == nil && i < len(t.Files); i++ {
		switch file := t.Files[i]; writerOf(file) {
		case allShards:
			if own := cutter.slices(file); len(own) > 0 && note.Files[i] == nil {
				worked = true
				err = s.writeSlices(ctx, file, own, note, i)
			}
		case byChunks:
			own := cutter.boxes(file)
			if t.kept[i] {
				reused = true
			} else if len(own) > 0 && note.Files[i] == nil {
				worked = true
				err = s.writeShare(ctx, file, own, note, i)
			}
		case oneShard:
			if !cutter.owns(file) {
				continue
			}
			skip := false
			if s.MayResume() {
				skip, err = s.Guard.UpToDate(ctx, t.Digest, file.Paths())
			}
			if skip {
				reused = true
			} else if err == nil {
				worked = true
				err = s.writeWhole(ctx, t, file)
			}
		case theFinish:
		}
	}
	if reused && !worked {
		s.CountSkipped()
	}
	return t.Outcome(ctx, err)
}

// writeWhole writes and publishes a file that shards cannot share.
func (s *shard) writeWhole(ctx context.Context, t *task, file *outputs.File) error {
	w, err := s.Write(ctx, file, t.Digest)
	removals, err := s.ReadyToPublish(ctx, t.Task, []*outputs.File{file}, err)
	if err == nil && removals != nil {
		err = s.removeEarlierSet(ctx, t, removals)
	}
	if err != nil {
		w.Discard()
		return err
	}
	s.Publish(t.Input, w)
	return nil
}

// removeEarlierSet takes the removals of a task's commit ahead of the finish, so that no old index leads to new weights.
func (s *shard) removeEarlierSet(ctx context.Context, t *task, removals []store.Step) error {
	if isThisSet, err := s.LastIsUpToDate(ctx, t.Task); isThisSet || err != nil {
		return err
	}
	return s.Stores.Commit(s.Lasting, t.Paths[0], removals...)
}

// writeSlices writes the shard's slices of the file with an index, and then those of its sidecar.
func (s *shard) writeSlices(ctx context.Context, file *outputs.File, own map[*outputs.Family]slice, note *inputNote, index int) error {
	fill := func(path string, layout *format.Layout, into *fileNote) error {
		shared, err := s.openShared(ctx, file, store.SharedFile{Output: path, Key: note.Key}, layout.Size)
		if err != nil {
			return err
		}
		// The first slice of a join need not touch every input, so there each shard checks what it reads.
		f := &sliceFiller{Filler: file.Filler, slices: own, file: shared, note: into, checkedByFirst: s.Input.Join == ""}
		if err := layout.Write(ctx, f, f); err != nil {
			shared.Discard()
			return err
		}
		s.CountWritten(nil, f.bytes.Load())
		return shared.Keep()
	}

	codes := &fileNote{}
	note.Files[index] = codes
	if file.HasSidecar {
		file.Filler.Fingerprint = &codes.Fingerprint
	}
	if err := fill(file.Path, file.Layout, codes); err != nil || !file.HasSidecar {
		return err
	}
	layout, err := sidecar.Plan(file.Sidecar, file.Header.Tensors[0], 0)
	if err != nil {
		return err
	}
	note.Sidecars[index] = &fileNote{}
	return fill(file.Sidecar.Path(), layout, note.Sidecars[index])
}

// openShared opens the shared file of an output or of its sidecar.
func (s *shard) openShared(ctx context.Context, file *outputs.File, name store.SharedFile, size int64) (store.Shared, error) {
	sharing := s.Stores.Sharing()
	// A finish that has begun keeps the files that it began with. Only a stage written in Go could give other bytes now.
	if s.Settings.Opaque {
		sealed, err := sharing.IsSealed(ctx, name)
		if sealed {
			err = fmt.Errorf("a finish has begun to publish %s; complete that first", file.Path)
		}
		if err != nil {
			return nil, err
		}
	}
	shared, err := sharing.OpenShared(ctx, name, size)
	if err != nil {
		return nil, err
	}
	if name.Output == file.Path {
		err = store.DefaultAccess(shared, file.AccessOf)
	} else {
		err = store.InheritAccess(shared, file.Target)
	}
	if err != nil {
		shared.Discard()
	}
	return shared, err
}

package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/execute"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/plan"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
)

// ErrUnfinished matches the error of a finish that needs shards to be run first.
var ErrUnfinished = errors.New("cannot finish")

// finisher is a finish at work.
type finisher struct {
	*execute.Executor
	plan     *Plan
	names    recordNames
	division *division // nil if the shards are not all done
	missing  error     // then says which are not
}

// Finish checks that every shard of this very plan is done, publishes the outputs that they share, and removes their hidden files.
func (p *Plan) Finish(ctx context.Context, e *execute.Executor) error {
	names, ok := p.recordNames()
	if !ok {
		return nil // the failures say why
	}
	records, err := names.list(ctx, p.Stores)
	if err != nil {
		return err
	}
	f := &finisher{Executor: e, plan: p, names: names}
	if err := f.findWork(records); err != nil {
		return err
	}
	if err := e.ProcessAll(ctx, f.finishInput); err != nil {
		return err
	}
	if err := e.PublishClosings(ctx); err != nil {
		return err
	}
	// The records must stay until the outputs are on disk.
	if err := p.Stores.Close(); err != nil || ctx.Err() != nil || len(p.Report.Failures()) > 0 {
		return err
	}
	return f.cleanUp(records)
}

// findWork decides from the records which inputs are left to publish, or refuses if a shard has yet to run.
func (f *finisher) findWork(records []string) error {
	var shards int
	if shards, f.missing = f.names.countShards(records); f.missing == nil {
		f.division = f.plan.divide(shards)
	} else if f.Settings.Opaque {
		return f.missing
	}
	for i := range f.Items {
		switch item := &f.Items[i]; {
		case !item.Planned:
		case f.division == nil:
			// A finish that was killed while it cleaned up leaves outputs that are up to date, and too few records.
			if !item.UpToDate && !f.plan.loads[i].pathsMayChange {
				return f.missing
			}
		case f.Settings.Opaque && len(f.division.shardsOf(i)) > 1:
			item.UpToDate = false // the labels cannot show that the caller's code is the same
		case item.UpToDate:
			f.CountWritten(item.Paths, 0)
		}
	}
	return nil
}

// countShards returns the number of shards if all have left a record, and else an error that names the others.
func (r recordNames) countShards(records []string) (int, error) {
	done := r.done(records)
	switch {
	case len(records) == 0:
		return 0, fmt.Errorf("%w: no shard is done; run each with --shard I/N first", ErrUnfinished)
	case len(done) == 0:
		return 0, fmt.Errorf("%w: the shards were run with other inputs, stages or options; run them all again", ErrUnfinished)
	}
	// Of runs with different counts, take the one that has the smallest fraction left.
	left := func(shards int) int { return shards - len(done[shards]) }
	shards := slices.MinFunc(slices.Sorted(maps.Keys(done)), func(a, b int) int { return left(a)*b - left(b)*a })
	gaps := gapsIn(done[shards], shards)
	switch left(shards) {
	case 0:
		return shards, nil
	case 1:
		return 0, fmt.Errorf("%w: shard %s of %d is not done; run it with --shard %[2]s/%[3]d", ErrUnfinished, gaps, shards)
	default:
		return 0, fmt.Errorf("%w: shards %s of %d are not done; run each with --shard I/%[3]d", ErrUnfinished, gaps, shards)
	}
}

// gapsIn lists the numbers below end that are not present, as in "0,3-5".
func gapsIn(present []int, end int) string {
	var gaps []string
	next := 0
	for _, number := range append(slices.Sorted(slices.Values(present)), end) {
		if number-next > 1 {
			gaps = append(gaps, fmt.Sprintf("%d-%d", next, number-1))
		} else if number > next {
			gaps = append(gaps, strconv.Itoa(next))
		}
		next = number + 1
	}
	return strings.Join(gaps, ",")
}

func (f *finisher) lostError(shard int) error {
	return fmt.Errorf("%w: the work of shard %d is missing or was changed; run it again with --shard %[2]d/%d",
		ErrUnfinished, shard, f.division.shards)
}

func (f *finisher) finishInput(ctx context.Context, item *plan.Item, s *inputs.Source) error {
	var shards []int
	if f.division != nil {
		shards = f.division.shardsOf(item.Index)
	}
	if err := f.Lock(ctx); err != nil {
		return err
	}
	return withTask(ctx, f.Executor, s, len(shards), func(t *task) error {
		item.Paths = t.Paths
		done, err := f.Guard.UpToDate(ctx, t.Digest, t.Paths)
		switch {
		case err != nil:
			return err
		case done && (len(shards) < 2 || !f.Settings.Opaque):
			f.CountWritten(t.Paths, 0)
			return nil
		case f.division == nil:
			return f.missing
		case len(shards) == 1:
			return f.lostError(shards[0])
		}

		notes := make([]*inputNote, len(shards))
		err = parallel.ForEach(ctx, len(shards), f.FilesAtOnce(), func(i int) (err error) {
			notes[i], err = f.checkShard(ctx, t, shards[i])
			return err
		})
		if err != nil {
			return err
		}
		return f.Produce(ctx, t.Task, func(i int) (*execute.Written, error) {
			switch file := t.Files[i]; writerOf(file) {
			case allShards:
				return f.assemble(ctx, t, i, notes)
			case byChunks:
				return f.joinShares(ctx, t, i, notes)
			case oneShard:
				return &execute.Written{File: file}, nil
			default:
				return f.Write(ctx, file, t.Digest)
			}
		})
	})
}

// checkShard returns a shard's note on a task, and fails unless all of that shard's work is there.
func (f *finisher) checkShard(ctx context.Context, t *task, shard int) (*inputNote, error) {
	read, err := f.plan.readRecord(ctx, f.names.path(job.Shard{Index: shard, Count: f.division.shards}))
	if err != nil {
		return nil, err
	}
	note := read.Inputs[t.Index]
	intact, err := f.plan.isIntact(ctx, t, t.key(f.division.shards), note)
	cutter := t.cutterFor(f.division, shard)
	for i := 0; intact && i < len(t.Files); i++ {
		switch file := t.Files[i]; {
		case writerOf(file) == allShards && len(cutter.slices(file)) > 0:
			intact = note.Files[i] != nil && file.HasSidecar == (note.Sidecars[i] != nil)
		case writerOf(file) == byChunks && len(cutter.boxes(file)) > 0:
			intact = note.Files[i] != nil || t.kept[i]
		case writerOf(file) == oneShard && cutter.owns(file):
			intact, err = f.Guard.UpToDate(ctx, t.Digest, file.Paths())
		}
	}
	if err == nil && !intact {
		return nil, f.lostError(shard)
	}
	return note, err
}

// assemble writes all that is not tensors, such as the header, into the shared files of the output with an index.
func (f *finisher) assemble(ctx context.Context, t *task, index int, notes []*inputNote) (*execute.Written, error) {
	file := t.Files[index]
	codes, parameters := filled{Filler: file.Filler}, filled{Filler: file.Filler}
	fingerprint := uint32(0)
	for _, note := range notes {
		if work := note.Files[index]; work != nil {
			codes.notes = append(codes.notes, work)
			fingerprint ^= work.Fingerprint
		}
		if work := note.Sidecars[index]; work != nil {
			parameters.notes = append(parameters.notes, work)
		}
	}
	startingFrom := func(path string) store.Store {
		return fromShared{f.Stores.Sharing(), store.SharedFile{Output: path, Key: notes[0].Key}}
	}

	w := &execute.Written{File: file, Size: file.Layout.Size}
	if err := f.Create(w, startingFrom(file.Path), t.Digest); err != nil {
		return w, err
	}
	if err := file.Layout.Write(ctx, w.Data, codes); err != nil || !file.HasSidecar {
		return w, err
	}
	return w, f.WriteSidecar(ctx, w, t.Digest, startingFrom(file.Sidecar.Path()), fingerprint, parameters)
}

// fromShared is a store whose new file starts with the content of a shared file.
type fromShared struct {
	*store.Local
	shared store.SharedFile
}

func (s fromShared) Create(ctx context.Context, path string, _ int64) (store.Pending, error) {
	return s.CreateFrom(ctx, path, s.shared)
}

// cleanUp removes what the shards of any plan left for these outputs.
func (f *finisher) cleanUp(records []string) error {
	if storage.CanShare(f.names.output) {
		var paths []string
		for i := range f.Items {
			paths = append(paths, f.Items[i].Paths...)
		}
		if err := f.Stores.Sharing().DropShared(paths); err != nil {
			return err
		}
	}
	records = slices.DeleteFunc(records, func(path string) bool { return !f.names.superseded(path) })
	return parallel.ForEach(f.Lasting, len(records), job.RemoteRequests, func(i int) error {
		return f.Stores.Commit(f.Lasting, records[i], store.Step{Path: records[i]})
	})
}

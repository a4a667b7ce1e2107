package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/store"
)

// ErrUnfinished matches, through errors.Is, the error of a Finish that needs shards to be run first.
var ErrUnfinished = errors.New("cannot finish")

// Finish checks that every shard of this very plan is done, publishes the outputs that they share,
// and removes their hidden files. It may be repeated, also after a kill. It ignores Options.Shard.
func (p *Pipeline) Finish(ctx context.Context, options Options) (*Result, error) {
	options.Shard, options.finishing = Shard{}, true
	return p.execute(ctx, options, (*run).finish)
}

// finisher is a Finish at work.
type finisher struct {
	*run
	records  records
	division *division // nil if the shards are not all done
	missing  error     // then, which are not
}

func (r *run) finish(ctx context.Context, survey *survey) error {
	rs, ok := r.recordsOf(survey)
	if !ok {
		return nil // the failures say why
	}
	f := &finisher{run: r, records: rs}
	found, err := r.listRecords(ctx, f.records)
	if err != nil {
		return err
	}
	var shards int
	if shards, f.missing = f.records.count(found); f.missing == nil {
		f.division = survey.divide(shards)
	} else if r.recipe.opaque {
		return f.missing
	}
	for i := range survey.units {
		switch u := &survey.units[i]; {
		case u.unit == nil:
		case f.division == nil:
			// A finish that was killed while it cleaned up leaves outputs that are up to date, and too few records.
			if !u.done && !u.load.unsettled {
				return f.missing
			}
		case r.recipe.opaque && len(f.division.shardsOf(i)) > 1:
			u.done = false
		case u.done:
			r.published(u.paths, 0)
		}
	}
	r.processAll(ctx, survey, f.finishUnit)
	if err := r.publishDicts(ctx, survey); err != nil {
		return err
	}
	if err := r.settle(); err != nil || ctx.Err() != nil || len(r.failures) > 0 {
		return err
	}
	return f.cleanUp(survey, found)
}

// count gives the number of shards if all have left a record, and else an error that names the others.
func (rs records) count(paths []string) (int, error) {
	done := rs.done(paths)
	switch {
	case len(paths) == 0:
		return 0, fmt.Errorf("%w: no shard is done; run each with --shard I/N first", ErrUnfinished)
	case len(done) == 0:
		return 0, fmt.Errorf("%w: the shards were run with other inputs, stages or options; run them all again", ErrUnfinished)
	}
	left := func(shards int) int { return shards - len(done[shards]) }
	shards := slices.MinFunc(slices.Sorted(maps.Keys(done)), func(a, b int) int { return left(a)*b - left(b)*a })
	if left(shards) == 0 {
		return shards, nil
	}
	slices.Sort(done[shards])
	var gaps []string
	next := 0
	for _, index := range append(done[shards], shards) {
		if index-next > 1 {
			gaps = append(gaps, fmt.Sprintf("%d-%d", next, index-1))
		} else if index > next {
			gaps = append(gaps, strconv.Itoa(next))
		}
		next = index + 1
	}
	if left(shards) == 1 {
		return 0, fmt.Errorf("%w: shard %s of %d is not done; run it with --shard %[2]s/%[3]d", ErrUnfinished, gaps[0], shards)
	}
	return 0, fmt.Errorf("%w: shards %s of %d are not done; run each with --shard I/%[3]d", ErrUnfinished, strings.Join(gaps, ","), shards)
}

func (f *finisher) lost(shard int) error {
	return fmt.Errorf("%w: the work of shard %d is missing or was changed; run it again with --shard %[2]d/%d", ErrUnfinished, shard, f.division.shards)
}

func (f *finisher) finishUnit(ctx context.Context, u *surveyed, s *source) error {
	var shards []int
	if f.division != nil {
		shards = f.division.shardsOf(u.index)
	}
	return f.withTask(ctx, s, len(shards), func(t *task) error {
		if err := f.lockOutputs(ctx); err != nil {
			return err
		}
		u.paths = t.paths
		done, err := f.upToDate(ctx, t.digest, t.paths)
		switch {
		case err != nil:
			return err
		case done && (len(shards) < 2 || !f.recipe.opaque):
			f.published(t.paths, 0)
			return nil
		case f.division == nil:
			return f.missing
		case len(shards) == 1:
			return f.lost(shards[0])
		}
		notes, err := f.notesOn(ctx, t, shards)
		if err != nil {
			return err
		}
		return f.produce(ctx, t, func(i int) (*written, error) {
			switch o := t.outputs[i]; o.role() {
			case staged:
				return f.assemble(ctx, t, i, notes)
			case solid:
				return &written{output: o}, nil
			default:
				return f.write(ctx, o, t.digest)
			}
		})
	})
}

// notesOn checks the work of each shard on a task.
func (f *finisher) notesOn(ctx context.Context, t *task, shards []int) ([]*unitNote, error) {
	notes, key := make([]*unitNote, len(shards)), t.key(f.division.shards)
	return notes, forEach(ctx, len(shards), f.openers(), func(i int) error {
		read, err := f.readRecord(ctx, f.records.path(Shard{shards[i], f.division.shards}))
		if err != nil {
			return err
		}
		notes[i] = read.Units[t.index]
		intact, err := f.holds(ctx, t, key, notes[i])
		cutter := t.newCutter(f.division.stretchOf(shards[i], t.index), f.division.share())
		for number := 0; intact && number < len(t.outputs); number++ {
			switch o := t.outputs[number]; {
			case o.role() == staged && len(cutter.slices(o)) > 0:
				intact = notes[i].Files[number] != nil && o.withSidecar == (notes[i].Sidecars[number] != nil)
			case o.role() == solid && cutter.owns(o):
				intact, err = f.upToDate(ctx, t.digest, o.paths())
			}
		}
		if err == nil && !intact {
			return f.lost(shards[i])
		}
		return err
	})
}

// assemble writes all that is not tensors into the shared files of an output.
func (f *finisher) assemble(ctx context.Context, t *task, index int, notes []*unitNote) (w *written, err error) {
	o, fingerprint := t.outputs[index], uint32(0)
	codes, parameters := filled{Filler: o.filler}, filled{Filler: o.filler}
	for _, note := range notes {
		if file := note.Files[index]; file != nil {
			codes.notes, fingerprint = append(codes.notes, file), fingerprint^file.Fingerprint
		}
		if file := note.Sidecars[index]; file != nil {
			parameters.notes = append(parameters.notes, file)
		}
	}
	w = &written{output: o, size: o.layout.Size}
	if w.data, err = (fromShared{f.local, o.path, notes[0].Key}).Create(f.lasting, o.path, w.size); err != nil {
		return w, err
	}
	if err := o.prepare(w.data, t.digest); err != nil {
		return w, err
	}
	if err := o.layout.Write(ctx, w.data, codes); err != nil || !o.withSidecar {
		return w, err
	}
	return w, f.writeSidecar(ctx, w, t.digest, fromShared{f.local, o.sidecar.Path(), notes[0].Key}, fingerprint, parameters)
}

// fromShared is a store whose new file starts as the shared file of an output.
type fromShared struct {
	*store.Local
	output, key string
}

func (s fromShared) Create(ctx context.Context, path string, _ int64) (store.Pending, error) {
	return s.CreateFrom(ctx, path, store.SharedFile{Output: s.output, Key: s.key})
}

// cleanUp removes what the shards of any plan left for these outputs.
func (f *finisher) cleanUp(survey *survey, records []string) error {
	if f.storeOf(f.records.output) == store.Store(f.local) {
		var outputs []string
		for _, u := range survey.units {
			outputs = append(outputs, u.paths...)
		}
		if err := f.local.DropShared(outputs); err != nil {
			return err
		}
	}
	records = slices.DeleteFunc(records, func(path string) bool { return !f.records.superseded(path) })
	return forEach(f.lasting, len(records), remoteRequests, func(i int) error { return f.commitNow(records[i], store.Step{Path: records[i]}) })
}

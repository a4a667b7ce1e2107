package pipeline

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3"
	"github.com/tproc/tproc/io/format"
)

// run is the state of one call of Run, Plan, Finish or Open.
type run struct {
	*Pipeline
	Options
	stages                    []*runner.Prepared
	taken                     *globs.Set // Input.Tensors
	comparing                 bool       // the inputs are one side of a diff
	readsSidecar              bool       // some input has the name of a sidecar
	needsTensors              bool
	inputFormat, outputFormat *format.Format
	outputPath                string // Output.Path in Output.Dir
	destination               destination
	units                     int
	recipe                    recipe

	budget                  budget
	readMemory, writeMemory int64
	engine                  *engine.Engine
	scratch                 store.ScratchSpace
	local                   *store.Local
	remote                  *s3.Store // nil unless a path is a URL
	columnFates             columnFates
	realFolders             sync.Map
	listings                sync.Map       // see sortedNames
	tidied                  sync.Map       // see tidy
	committing              sync.WaitGroup // the commits of units
	lock                    outputLock
	waitingFor              atomic.Pointer[string] // see Progress

	// lasting outlives a failure, so that files which were done are still published.
	lasting context.Context
	stop    context.CancelFunc

	mu        sync.Mutex
	result    Result
	stageLogs []stageLog
	failures  map[int]error // by unit
	filesDone atomic.Int64
}

// Run checks the pipeline against the headers of all inputs, and then runs it.
// The Result is never nil: after an error it says what was done.
func (p *Pipeline) Run(ctx context.Context, options Options) (*Result, error) {
	if options.Shard != (Shard{}) {
		return p.execute(ctx, options, (*run).runShard)
	}
	return p.execute(ctx, options, func(r *run, ctx context.Context, survey *survey) error {
		r.processAll(ctx, survey, r.process)
		return r.publishDicts(ctx, survey)
	})
}

func (p *Pipeline) execute(ctx context.Context, options Options, perform func(*run, context.Context, *survey) error) (*Result, error) {
	r, err := p.start(ctx, options, true)
	if err != nil {
		return &Result{}, err
	}
	survey, err := r.survey(ctx, false)
	if err == nil {
		r.lock.survey = survey
		err = perform(r, ctx, survey)
		survey.close()
	}
	closing := r.close()
	return r.outcome(cmp.Or(ctx.Err(), err), closing)
}

// isSharded reports that the run is a shard or a finish.
func (r *run) isSharded() bool { return r.finishing || r.Shard != Shard{} }

// processAll runs many small files side by side, and large ones two at a time.
func (r *run) processAll(ctx context.Context, survey *survey, process func(context.Context, *surveyed, *source) error) {
	ctx, r.stop = context.WithCancel(ctx)
	defer r.stop()
	defer r.reportProgress(survey)()
	memory := semaphore.NewWeighted(r.budget.formats)
	_ = forEach(ctx, len(survey.units), r.openers(), func(i int) error {
		u := &survey.units[i]
		if !u.wanted() {
			if u.unit != nil && u.done && u.portion > 0 && !r.finishing {
				r.skipped()
				r.tidy(u.paths)
			}
			return nil
		}
		weight := min(max(min(u.memory, r.budget.formats/2), u.writerMemory), r.budget.formats)
		if err := memory.Acquire(ctx, weight); err != nil {
			return err
		}
		defer memory.Release(weight)
		s, err := u.kept, error(nil)
		if u.kept = nil; s == nil {
			s, err = r.open(ctx, u.unit)
		}
		if err == nil {
			if s.fingerprint() != u.fingerprint {
				err = store.ErrChanged
			} else {
				err = process(ctx, u, s)
			}
			s.close()
		}
		u.processed = err == nil
		if err != nil && ctx.Err() == nil {
			r.fail(u.unit, err)
		}
		r.filesDone.Add(1)
		return nil
	})
	survey.close()
}

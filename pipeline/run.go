package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tproc/tproc/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/s3"
	"github.com/tproc/tproc/io/store"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// run is the state of one call of Run, Plan, Finish or Open.
type run struct {
	*Pipeline
	Options
	stages                    []*stages.Prepared
	taken                     *stages.Globs // Input.Tensors
	named                     []string      // the stages' only
	needsTensors              bool
	inputFormat, outputFormat *format.Format
	destination               destination
	units                     int

	budget                  budget
	readMemory, writeMemory int64
	engine                  *engine.Engine
	scratch                 store.ScratchSpace
	local                   *store.Local
	remote                  *s3.Store // nil unless a path is a URL
	realFolders             sync.Map

	// lasting outlives a failure, so that files which were done are still published.
	lasting context.Context
	stop    context.CancelFunc

	mu        sync.Mutex
	result    Result
	failures  map[int]error // by unit
	filesDone atomic.Int64
}

// Run checks the pipeline against the headers of all inputs, and then runs it.
// The Result is never nil: after an error it says what was done.
func (p *Pipeline) Run(ctx context.Context, options Options) (*Result, error) {
	return p.execute(ctx, options, (*run).process)
}

func (p *Pipeline) execute(ctx context.Context, options Options, process func(*run, context.Context, *source) error) (*Result, error) {
	r, err := p.start(ctx, options, true)
	if err != nil {
		return &Result{}, err
	}
	var survey *survey
	if survey, err = r.survey(ctx, false); err == nil {
		working, stop := context.WithCancel(ctx)
		r.stop = stop
		stopReporting := r.reportProgress(survey)
		r.processAll(working, survey, process)
		stopReporting()
		stop()
	}
	closing := r.close()
	return r.outcome(cmp.Or(ctx.Err(), err), closing)
}

func (p *Pipeline) check(options Options, writes bool) error {
	paths := p.inputPaths()
	stdin := slices.Index(paths, standardStream)
	toWriter := p.Output.Path == "" || p.Output.Path == standardStream
	switch shard, split := options.Shard, p.Output.Split; {
	case p.Memory != 0 && p.Memory < LeastMemory:
		return invalidf("memory is %d bytes, and the least is 64MiB", p.Memory)
	case options.Threads < 0:
		return invalidf("threads is %d; give 1 or more", options.Threads)
	case shard != Shard{} && (shard.Index < 0 || shard.Index >= shard.Count):
		return invalidf("there is no shard %d/%d; the shards of N are 0/N to N-1/N", shard.Index, shard.Count)
	case stdin >= 0 && p.Input.Reader == nil || slices.Contains(paths, ""):
		return invalidf("the pipeline has no input")
	case stdin >= 0 && slices.Contains(paths[stdin+1:], standardStream):
		return invalidf("standard input can be read only once")
	case p.Input.Join != "" && !slices.Contains(p.Input.Join.Choices(), string(p.Input.Join)):
		return invalidf("join is %q; use concat or stack", p.Input.Join)
	case p.Input.Type == tensor.Bit:
		return invalidf("dtype cannot be bit; read packed bits as uint8")
	case writes && toWriter && p.Output.Writer == nil:
		return invalidf("the pipeline has no output")
	case split.Bytes < 0 || split.Rows < 0 || split.Bytes > 0 && split.Rows > 0:
		return invalidf("split takes a size or a number of rows, above zero")
	case writes && toWriter && split != Split{}:
		return invalidf("split makes several files, which standard output cannot take")
	}
	return nil
}

// start checks what needs no file, and gets the run's resources, which close gives back.
func (p *Pipeline) start(ctx context.Context, options Options, writes bool) (r *run, err error) {
	if err := p.check(options, writes); err != nil {
		return nil, err
	}
	r = &run{Pipeline: p, Options: options, lasting: ctx, stop: func() {}, failures: map[int]error{}}
	for _, stage := range p.Stages {
		prepared, err := stages.Prepare(stage)
		if err != nil {
			return nil, &Error{Origin: stage.Selection().Origin, Stage: stage.Name(), Invalid: true, Err: err}
		}
		r.stages, r.named = append(r.stages, prepared), append(r.named, stage.Selection().Only...)
	}
	if r.taken, err = stages.NewGlobs(p.Input.Tensors); err != nil {
		return nil, invalidf("tensors: %w", err)
	}
	if r.inputFormat, err = p.Input.Format.find(); err != nil {
		return nil, err
	}
	if r.outputFormat, err = p.Output.Format.find(); err != nil {
		return nil, err
	}
	r.needsTensors = writes

	output := joinPath(p.Output.Dir, p.Output.Path)
	remote := s3.IsURL(output) || s3.IsURL(p.Input.Dir) || slices.ContainsFunc(p.Input.Paths, s3.IsURL)
	r.budget = divideBudget(cmp.Or(p.Memory, DefaultMemory), cmp.Or(options.Threads, runtime.GOMAXPROCS(0)), remote)
	r.readMemory, r.writeMemory = r.budget.formats*2/3, r.budget.formats/3
	if options.LimitHeap {
		debug.SetMemoryLimit(r.budget.heap())
	}
	r.scratch = store.NewScratchSpace(r.scratchFolder(output), r.budget.scratch)
	r.local = store.NewLocal(store.LocalOptions{Sync: !options.NoSync, Scratch: r.scratch, Fault: options.fault})
	if remote {
		r.remote = s3.New(s3.Options{Memory: r.budget.remote, Scratch: r.scratch})
	}
	r.engine = engine.New(r.budget.engine)
	if writes {
		if r.destination, err = r.findDestination(ctx); err != nil {
			return nil, errors.Join(err, r.close())
		}
	}
	return r, nil
}

// scratchFolder is beside the output, since the system's temporary folder may be memory.
func (r *run) scratchFolder(output string) string {
	if r.TempDir != "" {
		return r.TempDir
	}
	if r.Output.Path == "" || output == standardStream || s3.IsURL(output) || inside(output, "/dev") || inside(output, "/proc") {
		return diskTempFolder()
	}
	return folderOf(output) + "."
}

func (r *run) storeOf(path string) store.Store {
	if s3.IsURL(path) && r.remote != nil {
		return r.remote
	}
	return r.local
}

// openers is how many files are opened at once.
func (r *run) openers() int {
	if r.remote != nil {
		return remoteRequests
	}
	return r.engine.Threads()
}

// close waits for the commits.
func (r *run) close() error {
	err := r.local.Close()
	if r.remote != nil {
		err = errors.Join(err, r.remote.Close())
	}
	r.engine.Close()
	return err
}

// processAll runs many small files side by side, and large ones two at a time.
func (r *run) processAll(ctx context.Context, survey *survey, process func(*run, context.Context, *source) error) {
	memory := semaphore.NewWeighted(r.budget.formats)
	_ = forEach(ctx, len(survey.units), r.openers(), func(i int) error {
		u := &survey.units[i]
		if u.unit == nil {
			return nil
		}
		weight := min(u.memory, r.budget.formats/2)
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
				err = process(r, ctx, s)
			}
			s.close()
		}
		if err != nil && ctx.Err() == nil {
			r.fail(u.unit, err)
		}
		r.filesDone.Add(1)
		return nil
	})
	survey.close()
}

// fail records a unit's error, and stops the run unless it is to keep going.
func (r *run) fail(u *unit, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failures[u.index] == nil {
		r.failures[u.index] = inFile(u.name(), err)
	}
	if !r.KeepGoing {
		r.stop()
	}
}

func (r *run) published(paths []string, size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Outputs = append(r.result.Outputs, paths...)
	r.result.BytesWritten += size
}

// maxNotices keeps a run over many files from saying much the same about each.
const maxNotices = 10

func (r *run) notice(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.result.Notices) < maxNotices && !slices.Contains(r.result.Notices, text) {
		r.result.Notices = append(r.result.Notices, text)
	}
}

func (r *run) sortedFailures() (failures []*Error) {
	for index := 0; len(failures) < len(r.failures); index++ {
		if located, ok := errors.AsType[*Error](r.failures[index]); ok {
			failures = append(failures, located)
		}
	}
	return failures
}

func (r *run) outcome(err, closing error) (*Result, error) {
	result := &r.result
	result.BytesRead, _ = r.engine.Moved()
	slices.SortFunc(result.Outputs, store.NaturalCompare)
	failures := r.sortedFailures()
	switch {
	case err != nil:
	case len(failures) > 0 && r.KeepGoing && r.units > 1:
		result.Failures = failures
		allWrong := len(failures) == r.units && !slices.ContainsFunc(failures, func(e *Error) bool { return !e.Invalid })
		err = &Error{Invalid: allWrong, Err: fmt.Errorf("%d of %d inputs failed", len(failures), r.units)}
	case len(failures) > 0:
		if err = failures[0]; r.KeepGoing {
			result.Failures = failures
		}
	}
	return result, cmp.Or(err, closing)
}

func (r *run) reportProgress(survey *survey) (stop func()) {
	if r.Progress == nil {
		return func() {}
	}
	total := survey.total.Read + survey.total.Written
	report := func() {
		read, written := r.engine.Moved()
		r.Progress(Progress{Done: min(read+written, total), Total: total, FilesDone: int(r.filesDone.Load()), Files: r.units})
	}
	done := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		ticker := time.NewTicker(100 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				report()
			case <-done:
				report()
				return
			}
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}

// Finish checks that every shard of the pipeline is done, and publishes the outputs.
func (p *Pipeline) Finish(context.Context, Options) (*Result, error) {
	return &Result{}, errors.ErrUnsupported
}

// Package execute carries out a plan. For each input it runs the stages again, writes the outputs to hidden files,
// checks once more what they replace, and publishes them.
package execute

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/plan"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
)

// Executor carries out one plan. Its methods may be called from many goroutines.
type Executor struct {
	*plan.Plan
	// Lasting is the caller's context. Unlike the one that the work gets, it does not end when an input fails,
	// so the outputs that were complete by then are still published.
	Lasting context.Context
	// Progress, if set, is called a few times a second while inputs are processed.
	Progress func(Progress)

	stop       context.CancelFunc // ends the work on all inputs
	processed  []bool             // by input: its work has ended well, though its commit may still fail
	inputsDone atomic.Int64
	committing sync.WaitGroup
	lock       outputLock
	tidied     sync.Map // folders; see tidy

	mu    sync.Mutex
	tally Tally
}

// Tally is what a run has done so far.
type Tally struct {
	Outputs      []string
	BytesWritten int64
	Skipped      int // inputs whose outputs were up to date
}

// New returns the Executor of a plan, which must pass its Check before any other call.
func New(ctx context.Context, p *plan.Plan) *Executor {
	return &Executor{Plan: p, Lasting: ctx, stop: func() {}, processed: make([]bool, len(p.Items))}
}

// Run does the whole of a plan. The failures of single inputs go to the job's Report.
// Some commits may be put off until the stores are closed.
func (e *Executor) Run(ctx context.Context) error {
	if err := e.ProcessAll(ctx, e.Process); err != nil {
		return err
	}
	return e.PublishClosings(ctx)
}

// ProcessAll opens each input that is wanted, and hands it to process.
// Many small inputs run side by side, and large ones two at a time.
// It fails, before any of that, only if the inputs cannot be measured for a stage that needs them all.
func (e *Executor) ProcessAll(ctx context.Context, process func(context.Context, *plan.Item, *inputs.Source) error) error {
	ctx, e.stop = context.WithCancel(ctx)
	defer e.stop()
	defer e.reportProgress()()
	defer e.CloseInputs()
	if err := e.RunSurveys(ctx); err != nil {
		return err
	}

	share := e.Budget.Formats
	memory := semaphore.NewWeighted(share)
	// The only error of this loop is that of the context, which the caller has.
	_ = parallel.ForEach(ctx, len(e.Items), e.FilesAtOnce(), func(i int) error {
		item := &e.Items[i]
		if !item.Wanted() {
			if item.UpToDate && item.Portion > 0 && !e.Finishing {
				e.CountSkipped()
				e.tidy(item.Paths)
			}
			return nil
		}
		weight := min(max(min(item.Memory, share/2), item.WriterMemory), share)
		if err := memory.Acquire(ctx, weight); err != nil {
			return err
		}
		defer memory.Release(weight)

		s, err := e.Reopen(ctx, item)
		if err == nil {
			err = process(ctx, item, s)
			s.Close()
		}
		e.processed[i] = err == nil
		if err != nil && ctx.Err() == nil {
			e.fail(item.Input, err)
		}
		e.inputsDone.Add(1)
		return nil
	})
	return nil
}

// tidy removes from the folders of skipped outputs what killed runs left there, as writing the outputs would have.
func (e *Executor) tidy(paths []string) {
	for _, path := range paths {
		target := e.Stores.Target(path)
		if _, done := e.tidied.LoadOrStore(storage.Folder(target), true); !done {
			e.Stores.Tidy(target)
		}
	}
}

// fail reports an input's error, and stops the run unless it is to keep going.
func (e *Executor) fail(in *inputs.Input, err error) {
	e.Report.Fail(in.Index, in.Name(), err)
	if !e.KeepGoing {
		e.stop()
	}
}

// CountWritten adds some published files, and some bytes, to the Tally.
func (e *Executor) CountWritten(paths []string, size int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tally.Outputs = append(e.tally.Outputs, paths...)
	e.tally.BytesWritten += size
}

// CountSkipped adds an input whose outputs were up to date to the Tally.
func (e *Executor) CountSkipped() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tally.Skipped++
}

// Tally is complete once the stores are closed.
func (e *Executor) Tally() Tally {
	slices.SortFunc(e.tally.Outputs, store.NaturalCompare)
	return e.tally
}

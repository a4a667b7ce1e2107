package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/chain"
	"github.com/tproc/tproc/internal/cluster"
	"github.com/tproc/tproc/internal/execute"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/plan"
)

// Run checks the pipeline against the headers of all inputs, and then runs it.
// The Result is never nil: after an error it says what was done.
func (p *Pipeline) Run(ctx context.Context, options Options) (*Result, error) {
	return run(ctx, p.job(options), options.Progress)
}

// Finish checks that every shard of this very plan is done, publishes the outputs that they share,
// and removes their hidden files. It may be repeated, also after a kill. It ignores Options.Shard.
func (p *Pipeline) Finish(ctx context.Context, options Options) (*Result, error) {
	j := p.job(options)
	j.Shard = job.Shard{}
	j.Finishing = true
	return run(ctx, j, options.Progress)
}

func (p *Pipeline) job(o Options) *job.Job {
	return &job.Job{Input: job.Input(p.Input), Output: job.Output(p.Output), Stages: p.Stages, Memory: p.Memory, Options: job.Options{
		Threads:       o.Threads,
		NoSync:        o.NoSync,
		Resume:        o.Resume,
		KeepGoing:     o.KeepGoing,
		NoClobber:     o.NoClobber,
		Shard:         job.Shard(o.Shard),
		TempDir:       o.TempDir,
		NoSignRequest: o.NoSignRequest,
		RequesterPays: o.RequesterPays,
		LimitHeap:     o.LimitHeap,
		Fault:         o.fault,
	}}
}

// start checks what needs no file, and gets the run's resources, which the caller closes.
func start(j *job.Job) (job.Env, *chain.Chain, error) {
	if err := j.Check(); err != nil {
		return job.Env{}, nil, err
	}
	stages, err := chain.Prepare(j.Stages)
	if err != nil {
		return job.Env{}, nil, err
	}
	return job.Start(j), stages, nil
}

func run(ctx context.Context, j *job.Job, progress func(Progress)) (*Result, error) {
	env, stages, err := start(j)
	if err != nil {
		return &Result{}, err
	}
	var executor *execute.Executor
	planned, err := plan.New(ctx, env, stages)
	if err == nil {
		executor = execute.New(ctx, planned)
		if progress != nil {
			executor.Progress = func(now execute.Progress) { progress(Progress(now)) }
		}
		err = checkAndExecute(ctx, planned, executor)
		planned.CloseInputs()
	}
	closing := env.Close() // waits for the commits

	result := &Result{Notices: env.Report.Notices()}
	err = cmp.Or(ctx.Err(), err)
	if executor != nil {
		result.add(executor)
		if err == nil {
			err = result.addFailures(planned)
		}
	}
	return result, cmp.Or(err, closing)
}

func checkAndExecute(ctx context.Context, planned *plan.Plan, executor *execute.Executor) error {
	if !planned.InCluster() {
		if err := planned.Check(ctx, plan.Scope{}); err != nil {
			return err
		}
		return executor.Run(ctx)
	}
	divided, err := cluster.Check(ctx, planned, nil)
	switch {
	case err != nil:
		return err
	case planned.Finishing:
		return divided.Finish(ctx, executor)
	}
	return divided.RunShard(ctx, executor)
}

func (r *Result) add(executor *execute.Executor) {
	tally := executor.Tally()
	r.Outputs = tally.Outputs
	r.Skipped = tally.Skipped
	r.BytesWritten = tally.BytesWritten
	r.BytesRead, _ = executor.Engine.Moved()
	if !executor.Finishing { // whose stages only lay out the files
		for _, stage := range executor.Chain.Results() {
			r.Stages = append(r.Stages, StageResult(stage))
		}
	}
}

// addFailures returns the error of a run in which some inputs failed, or nil if none did.
func (r *Result) addFailures(planned *plan.Plan) error {
	failures := planned.Report.Failures()
	if len(failures) == 0 {
		return nil
	}
	if planned.KeepGoing {
		r.Failures = failures
	}
	if !planned.KeepGoing || planned.Inputs == 1 {
		return failures[0]
	}
	allInvalid := len(failures) == planned.Inputs && !slices.ContainsFunc(failures, func(e *Error) bool { return !e.Invalid })
	return &Error{Invalid: allInvalid, Err: fmt.Errorf("%d of %d inputs failed", len(failures), planned.Inputs)}
}

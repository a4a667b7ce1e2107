package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tproc/tproc/pipeline"
)

// job is what convert, run, plan and finish share: their flags, and the way to the pipeline package.
type job struct {
	*console
	output     string
	inputKeys  keyFlags[pipeline.Input]
	outputKeys keyFlags[pipeline.Output]
	budget     *budgetFlags
	options    pipeline.Options
}

// addFlags adds all flags but -o, whose help differs. Every command takes the same ones, so that
// a command line can be planned, run and finished by changing one word.
func (j *job) addFlags(cmd *cobra.Command) {
	j.inputKeys = addInputFlags(cmd)
	j.outputKeys = addOutputFlags(cmd)
	j.budget = addBudgetFlags(cmd)
	addS3Flags(cmd, &j.options)
	flags := cmd.Flags()
	flags.BoolVar(&j.options.NoSync, "no-sync", false, "do not wait for the disk")
	flags.BoolVar(&j.options.NoClobber, "no-clobber", false, "refuse to replace or remove any file")
	flags.BoolVar(&j.options.Resume, "resume", false, "skip the outputs that are up to date")
	flags.BoolVar(&j.options.KeepGoing, "keep-going", false, "do the good files, and list the bad ones")
	flags.Var(flagFunc(func(text string) (err error) {
		j.options.Shard, err = parseShard(text)
		return err
	}), "shard", "do only share `I/N` of the work, with I from 0")
	completeWords(cmd, "shard", nil)
	flags.StringVar(&j.options.TempDir, "tmpdir", "", "keep scratch files in this `FOLDER` (default beside the output)")
	_ = cmd.MarkFlagDirname("tmpdir") // the flag exists
	flags.BoolVarP(&j.quiet, "quiet", "q", false, "show no progress bar and no closing line")
}

// action is what a command does with its pipeline.
type action func(context.Context, *pipeline.Pipeline) error

// configure lays the flags over p, and connects it to the standard streams.
func (j *job) configure(p *pipeline.Pipeline) error {
	if j.output != "" {
		p.Output.Path, p.Output.Dir = j.output, ""
	}
	if err := j.inputKeys.apply(&p.Input); err != nil {
		return err
	}
	if err := j.outputKeys.apply(&p.Output); err != nil {
		return err
	}
	if j.budget.memory != 0 {
		p.Memory = j.budget.memory
	}
	j.options.Threads, j.options.LimitHeap = j.budget.threads, true
	p.Output.Writer = j.stdout
	return j.connectInput(&p.Input)
}

// connectInput lets "-" stand for standard input.
func (c *console) connectInput(input *pipeline.Input) error {
	input.Reader = c.stdin
	if slices.Contains(input.Paths, "-") && isTerminal(c.stdin) {
		return usagef("the input is -, but standard input is a terminal; pipe data in, or name a file")
	}
	return nil
}

// isStdout also sees through /dev/stdout and its like.
func (c *console) isStdout(dir, path string) bool {
	if path == "-" {
		return true
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	target, err := os.Stat(path)
	if err != nil {
		return false
	}
	stdout, err := c.stdout.Stat()
	return err == nil && os.SameFile(target, stdout) && path != os.DevNull
}

// claimStdout keeps reports off standard output if the data goes there.
func (j *job) claimStdout(output pipeline.Output) {
	if j.output != "" {
		output = pipeline.Output{Path: j.output}
	}
	j.dataOnStdout = j.isStdout(output.Dir, output.Path)
}

func (j *job) run(ctx context.Context, p *pipeline.Pipeline) error { return j.perform(ctx, p.Run) }

func (j *job) finish(ctx context.Context, p *pipeline.Pipeline) error {
	return j.perform(ctx, p.Finish)
}

func (j *job) perform(ctx context.Context, work func(context.Context, pipeline.Options) (*pipeline.Result, error)) error {
	if j.dataOnStdout && isTerminal(j.stdout) {
		j.dataOnStdout = false
		return usagef("the output is binary, but standard output is a terminal; redirect it, or name a file with -o")
	}
	start := time.Now()
	bar := j.newProgress()
	j.options.Progress = bar.callback()
	result, err := work(ctx, j.options)
	bar.clear()
	if err != nil && (result == nil || len(result.Failures) == 0 || ctx.Err() != nil) {
		return err
	}
	return j.report(result, err, time.Since(start))
}

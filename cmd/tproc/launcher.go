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

// launcher holds the flags that convert, run, plan and finish share, and calls the pipeline package for them.
type launcher struct {
	*console
	output     string
	inputKeys  keyFlags[pipeline.Input]
	outputKeys keyFlags[pipeline.Output]
	budget     *budgetFlags
	options    pipeline.Options
}

// addFlags adds all flags but -o, whose help differs. Every command takes the same ones, so that
// a command line can be planned, run and finished by changing one word.
func (l *launcher) addFlags(cmd *cobra.Command) {
	l.inputKeys = addInputFlags(cmd)
	l.outputKeys = addOutputFlags(cmd)
	l.budget = addBudgetFlags(cmd)
	addS3Flags(cmd, &l.options)
	flags := cmd.Flags()
	flags.BoolVar(&l.options.NoSync, "no-sync", false, "do not wait for the disk")
	flags.BoolVar(&l.options.NoClobber, "no-clobber", false, "refuse to replace or remove any file")
	flags.BoolVar(&l.options.Resume, "resume", false, "skip the outputs that are up to date")
	flags.BoolVar(&l.options.KeepGoing, "keep-going", false, "do the good files, and list the bad ones")
	flags.Var(flagFunc(func(text string) (err error) {
		l.options.Shard, err = parseShard(text)
		return err
	}), "shard", "do only share `I/N` of the work, with I from 0")
	completeWords(cmd, "shard", nil)
	flags.StringVar(&l.options.TempDir, "tmpdir", "", "keep scratch files in this `FOLDER` (default beside the output)")
	_ = cmd.MarkFlagDirname("tmpdir") // the flag exists
	flags.BoolVarP(&l.quiet, "quiet", "q", false, "show no progress bar and no closing line")
}

// action is what a command does with its pipeline.
type action func(context.Context, *pipeline.Pipeline) error

// configure overrides p's settings with the flags that were given, and connects p to the standard streams.
func (l *launcher) configure(p *pipeline.Pipeline) error {
	if l.output != "" {
		p.Output.Path, p.Output.Dir = l.output, ""
	}
	if err := l.inputKeys.apply(&p.Input); err != nil {
		return err
	}
	if err := l.outputKeys.apply(&p.Output); err != nil {
		return err
	}
	if l.budget.memory != 0 {
		p.Memory = l.budget.memory
	}
	l.options.Threads = l.budget.threads
	l.options.LimitHeap = true
	p.Output.Writer = l.stdout
	return l.connectInput(&p.Input)
}

// connectInput lets "-" stand for standard input.
func (c *console) connectInput(input *pipeline.Input) error {
	input.Reader = c.stdin
	if slices.Contains(input.Paths, "-") && isTerminal(c.stdin) {
		return usagef("the input is -, but standard input is a terminal; pipe data in, or name a file")
	}
	return nil
}

// isStdout reports whether an output path means standard output: "-", or another name for it such as /dev/stdout.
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
func (l *launcher) claimStdout(output pipeline.Output) {
	if l.output != "" {
		output = pipeline.Output{Path: l.output}
	}
	l.dataOnStdout = l.isStdout(output.Dir, output.Path)
}

func (l *launcher) run(ctx context.Context, p *pipeline.Pipeline) error { return l.perform(ctx, p.Run) }

func (l *launcher) finish(ctx context.Context, p *pipeline.Pipeline) error {
	return l.perform(ctx, p.Finish)
}

// perform calls work, which is Run or Finish, under a progress bar, and reports the result.
func (l *launcher) perform(ctx context.Context, work func(context.Context, pipeline.Options) (*pipeline.Result, error)) error {
	if l.dataOnStdout && isTerminal(l.stdout) {
		l.dataOnStdout = false
		return usagef("the output is binary, but standard output is a terminal; redirect it, or name a file with -o")
	}
	start := time.Now()
	bar := l.newProgress()
	l.options.Progress = bar.callback()
	result, err := work(ctx, l.options)
	bar.clear()
	if err != nil && (result == nil || len(result.Failures) == 0 || ctx.Err() != nil) {
		return err
	}
	return l.report(result, err, time.Since(start))
}

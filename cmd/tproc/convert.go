package main

import (
	"cmp"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/pipeline/spec"
	"github.com/tproc/tproc/stages"
)

// typedStage is one stage flag from the command line, with its value not yet parsed.
type typedStage struct{ name, value string }

func convertCommand(c *console) *cobra.Command {
	l := &launcher{console: c}
	cmd := &cobra.Command{
		Use:   "convert IN... -o OUT",
		Short: "Run stages given as flags",
		Long: `Run a pipeline without a file. IN is a file, a glob, a folder, an s3:// URL, or -
for standard input. Each stage is a flag. Stages apply in the order typed, and
their values are read as in a pipeline file; "tproc stages" lists the options.
Without stages, only the format changes.`,
		Example: `  tproc convert weights.npz -o weights.safetensors
  tproc convert images.npy -o out.npy --reverse -1 --transpose 0,3,1,2 --cast f16
  tproc convert w.npy -o w8.npy --quantize '{to: int8, axis: 0}'
  tproc convert 'parts/*.npy' --join concat -o all.npy --slice ':, :256'
  tproc convert dump.bin --dtype f32 --shape -1,768 -o dump.npy --dry-run`,
		Args: wantArgs(1, math.MaxInt),
	}
	cmd.Flags().StringVarP(&l.output, "output", "o", "", "write to this `PATH`: a file, a folder, a template, an s3:// URL, or -")
	allowOnce(cmd, "output", oneOutput)
	var typed []typedStage
	for _, kind := range stages.Kinds() {
		stage := kind.New()
		cmd.Flags().Var(flagFunc(func(value string) error {
			typed = append(typed, typedStage{stage.Name(), value})
			return nil
		}), stage.Name(), kind.Summary)
		// Listing the choices of every stage now would slow the start of each run.
		completeWith(cmd, stage.Name(), func() []string { return spec.ShortChoices(stage) })
	}
	cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(stageOfFlag(name), name))
	})
	l.addFlags(cmd)
	dryRun := cmd.Flags().BoolP("dry-run", "n", false, dryRunHelp)
	finish := cmd.Flags().Bool("finish", false, "publish the outputs of a sharded run, as tproc finish does")
	cmd.RunE = func(cmd *cobra.Command, inputs []string) error {
		if l.output == "" {
			return usagef("convert needs an output; add -o OUT, or -o - for standard output")
		}
		l.claimStdout(pipeline.Output{})
		p, err := l.assemble(inputs, typed)
		switch {
		case err != nil:
			return err
		case *dryRun:
			return l.plan(cmd.Context(), p)
		case *finish:
			return l.finish(cmd.Context(), p)
		}
		return l.run(cmd.Context(), p)
	}
	return cmd
}

// assemble builds the pipeline that convert's arguments and flags describe.
func (l *launcher) assemble(inputs []string, typed []typedStage) (*pipeline.Pipeline, error) {
	p := &pipeline.Pipeline{}
	if err := spec.Set(&p.Input, "path", "input", inputs); err != nil {
		return nil, err
	}
	for _, flag := range typed {
		stage, err := spec.ParseStage(flag.name, flag.value)
		if err != nil {
			return nil, err
		}
		p.Stages = append(p.Stages, stage)
	}
	return p, l.configure(p)
}

// stageOfFlag gives the stage that a flag stands for, or "". Other flags have hyphens, so --drop-nulls is --drop_nulls.
func stageOfFlag(name string) string {
	name = strings.ReplaceAll(name, "-", "_")
	if slices.Contains(stageNames(), name) {
		return name
	}
	return ""
}

var stageNames = sync.OnceValue(spec.StageNames)

// fillBareStages gives a value to each stage flag that was typed without one, such as a bare --reverse. pflag supports
// optional values, but would then accept only --reverse=0 and not --reverse 0.
func fillBareStages(args []string) []string {
	filled := append([]string{}, args...)
	completing := len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd)
	for i, arg := range args {
		last := i == len(args)-1
		if arg == "--" || completing && last {
			break
		}
		name, isFlag := strings.CutPrefix(arg, "--")
		stage := stageOfFlag(name)
		if isFlag && stage != "" && (last || !isValueOf(stage, args[i+1])) {
			filled[i] += "=" + spec.NoOptions
		}
	}
	return filled
}

// isValueOf reports whether the word after a stage's flag is its value, rather than the next flag or an input as in
// --transpose a.npy.
func isValueOf(stage, word string) bool {
	if rest, dashed := strings.CutPrefix(word, "-"); dashed {
		return strings.IndexAny(rest, "0123456789.") == 0 || strings.EqualFold(rest, "inf")
	}
	if strings.ContainsAny(word, "{[ ") {
		return true
	}
	isPath := strings.Contains(word, "/") || strings.ContainsFunc(filepath.Ext(word), unicode.IsLetter)
	if !isPath {
		return true
	}
	_, err := spec.ParseStage(stage, word)
	return err == nil
}

package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/pipeline/spec"
)

const dryRunHelp = "show the plan, as tproc plan does, and write nothing"

func runCommand(c *console) *cobra.Command {
	l := &launcher{console: c}
	var dryRun bool
	runOrPlan := func(ctx context.Context, p *pipeline.Pipeline) error {
		if dryRun {
			return l.plan(ctx, p)
		}
		return l.run(ctx, p)
	}
	cmd := l.fileCommand(runOrPlan, &cobra.Command{
		Use:   "run FILE",
		Short: "Run a pipeline file",
		Long: `Run the pipeline in a YAML file, or on standard input if FILE is -.

  input: images.npy
  output: out/images.npy
  stages:
    - transpose: [0, 3, 1, 2]
    - cast: float16

Paths in the file start from the file's folder, and paths in flags from the
working folder. "tproc stages" lists the stages and their options.`,
		Example: `  tproc run pipeline.yaml
  tproc run pipeline.yaml -i 'shards/*.npy' -o out/ --keep-going
  tproc run pipeline.yaml --set type=bfloat16`,
	})
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, dryRunHelp)
	return cmd
}

func finishCommand(c *console) *cobra.Command {
	l := &launcher{console: c}
	return l.fileCommand(l.finish, &cobra.Command{
		Use:   "finish FILE",
		Short: "Publish the outputs of a sharded run",
		Long: `Check that "tproc run --shard I/N" is done for every I, and publish the outputs.
Give the same -i, -o and --set as the shards had.`,
		Example: `  tproc run pipeline.yaml --shard 0/2
  tproc run pipeline.yaml --shard 1/2
  tproc finish pipeline.yaml`,
	})
}

// fileCommand makes cmd load the pipeline file that is its argument, and hand it to act.
func (l *launcher) fileCommand(act action, cmd *cobra.Command) *cobra.Command {
	var inputs []string
	variables := map[string]string{}
	cmd.Flags().StringArrayVarP(&inputs, "input", "i", nil, "read this `PATH` in place of the file's input; may be repeated")
	cmd.Flags().StringVarP(&l.output, "output", "o", "", "write to this `PATH` in place of the file's output")
	allowOnce(cmd, "output", oneOutput)
	cmd.Flags().Var(flagFunc(func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return errors.New("expected NAME=VALUE")
		}
		variables[name] = value
		return nil
	}), "set", "fill ${NAME} in the file, given `NAME=VALUE`; may be repeated")
	completeWords(cmd, "set", nil)
	l.addFlags(cmd)
	cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 && len(inputs) > 0 {
			return usagef("unexpected argument %q; put quotes around a glob after -i, or repeat -i", args[1])
		}
		return wantArgs(1, 1)(cmd, args)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An unset shell variable must not send the data to the file's own output.
		if l.output == "" && cmd.Flags().Changed("output") {
			return usagef("-o is empty")
		}
		l.claimStdout(pipeline.Output{})
		p, err := l.load(args[0], variables)
		if err != nil {
			return err
		}
		l.claimStdout(p.Output)
		if inputs != nil {
			p.Input.Dir = ""
		}
		if err := spec.Set(&p.Input, "path", "-i", inputs); err != nil {
			return err
		}
		if err := l.configure(p); err != nil {
			return err
		}
		switch {
		case len(p.Input.Paths) == 0:
			return usagef("%s names no input; add the key input, or give -i", args[0])
		case p.Output.Path == "":
			return usagef("%s names no output; add the key output, or give -o", args[0])
		}
		return act(cmd.Context(), p)
	}
	return cmd
}

func (l *launcher) load(path string, variables map[string]string) (*pipeline.Pipeline, error) {
	if path == "-" {
		return spec.Parse(l.stdin, "<stdin>", variables)
	}
	return spec.Load(path, variables)
}

package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tproc/tproc/kernels/tier"
	"github.com/tproc/tproc/pipeline/spec"
)

type commandMaker struct {
	name string
	make func(*console) *cobra.Command
}

// commands builds only the subcommand that args name, or all of them if args name none. Building the flags of every
// subcommand would take about 5% of a small run.
func commands(c *console, args []string) (made []*cobra.Command) {
	makers := []commandMaker{
		{"convert", convertCommand}, {"run", runCommand}, {"plan", planCommand}, {"finish", finishCommand},
		{"inspect", inspectCommand}, {"stats", statsCommand}, {"diff", diffCommand},
		{"stages", stagesCommand}, {"schema", schemaCommand}, {"version", versionCommand},
	}
	for _, maker := range makers {
		if len(args) > 0 && args[0] == maker.name {
			return []*cobra.Command{maker.make(c)}
		}
	}
	for _, maker := range makers {
		made = append(made, maker.make(c))
	}
	return made
}

// execute runs one command line and returns the exit status.
func execute(ctx context.Context, args []string) int {
	c := newConsole()
	root := rootCommand(c, args)
	// The parser stops at the first bad flag, which may come before --json. That error must be in JSON too.
	c.json = slices.Contains(args, "--json")
	accepted := false
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		if err := tier.Check(); err != nil {
			return err
		}
		accepted = true
		return nil
	}
	if err := refuseSpacedIntegers(args); err != nil {
		return c.fail(root, err)
	}
	root.SetArgs(fillBareStages(args))
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return statusDone
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case !accepted:
		err = usagef("%w", err)
	}
	return c.fail(cmd, err)
}

func rootCommand(c *console, args []string) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "tproc",
		Short: "Stream tensor files through stages in bounded memory",
		Long: `tproc streams tensor files through reverse, transpose, cast, quantize and other
stages, on parallel SIMD kernels and in bounded memory.

Exit status: 0 done, 1 the data or the system failed, 2 the command or the
pipeline is wrong.`,
		Example: `  tproc convert images.npy -o out.npy --transpose 0,3,1,2 --cast float16
  tproc plan pipeline.yaml
  tproc run pipeline.yaml`,
		Args:          refuseUnknownCommand,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	var version bool
	root.Flags().BoolVar(&version, "version", false, "print the version")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if version {
			return printVersion(c)
		}
		return cmd.Help()
	}
	root.PersistentFlags().BoolVar(&c.json, "json", false, "report in JSON, errors too")
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(commands(c, args)...)
	for _, cmd := range root.Commands() {
		cmd.Flags().SortFlags = false
	}
	return root
}

func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if strings.HasSuffix(args[0], ".yaml") || strings.HasSuffix(args[0], ".yml") {
		return usagef("unknown command %q; to run a pipeline, type tproc run %s", args[0], args[0])
	}
	if stage := spec.OwnWord(args[0]); slices.Contains(spec.StageNames(), stage) {
		return usagef("%s is a stage; type tproc convert IN -o OUT --%s", args[0], stage)
	}
	var names []string
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			names = append(names, cmd.Name())
		}
	}
	return usagef("unknown command %q; %s", args[0], spec.Suggest(args[0], names))
}

// wantArgs accepts from least to most arguments, and shows the command's usage otherwise.
func wantArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usagef("an argument is missing; usage: %s", cmd.UseLine())
		case len(args) > most:
			return usagef("unexpected argument %q; usage: %s", args[most], cmd.UseLine())
		}
		return nil
	}
}

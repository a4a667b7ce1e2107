package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/pipeline/spec"
)

// keyFlags holds one flag for each key of a pipeline file's input or output section, except path.
type keyFlags[T pipeline.Input | pipeline.Output] []*keyFlag

type keyFlag struct {
	key, name string
	values    []string
}

// addInputFlags adds --input-format, --tensors, --dtype and so on, except for the keys in without.
func addInputFlags(cmd *cobra.Command, without ...string) keyFlags[pipeline.Input] {
	return addKeyFlags(cmd, "input", spec.InputOptions(), without)
}

// addOutputFlags adds --output-format, --compression, --split and so on.
func addOutputFlags(cmd *cobra.Command) keyFlags[pipeline.Output] {
	return addKeyFlags(cmd, "output", spec.OutputOptions(), nil)
}

func addKeyFlags(cmd *cobra.Command, side string, options []spec.Option, without []string) []*keyFlag {
	var flags []*keyFlag
	for _, option := range options {
		if option.Key == "path" || slices.Contains(without, option.Key) {
			continue
		}
		flag := &keyFlag{key: option.Key, name: strings.ReplaceAll(option.Key, "_", "-")}
		if option.Key == "format" {
			flag.name = side + "-format"
		}
		cmd.Flags().Var(flagFunc(flag.add), flag.name, option.Help)
		completeWords(cmd, flag.name, option.Choices)
		flags = append(flags, flag)
	}
	return flags
}

// add records one use of the flag. It splits --tensors a,b into two names, but not a glob such as {a,b}.weight.
func (f *keyFlag) add(value string) error {
	if (f.key == "tensors" || f.key == "exclude") && !strings.ContainsAny(value, "{[") {
		f.values = append(f.values, strings.Split(value, ",")...)
	} else {
		f.values = append(f.values, value)
	}
	return nil
}

// apply sets the keys whose flags were given.
func (flags keyFlags[T]) apply(target *T) error {
	for _, flag := range flags {
		if err := spec.Set(target, flag.key, "--"+flag.name, flag.values); err != nil {
			return err
		}
	}
	return nil
}

// budgetFlags are --memory and --threads. Zero means "not given".
type budgetFlags struct {
	memory  int64
	threads int
}

func addBudgetFlags(cmd *cobra.Command) *budgetFlags {
	budget := &budgetFlags{}
	cmd.Flags().Var(flagFunc(func(text string) (err error) {
		budget.memory, err = spec.ParseSize(text)
		return err
	}), "memory", "bound resident memory to this `SIZE` (default 256MiB, least 64MiB)")
	cmd.Flags().Var(flagFunc(func(text string) (err error) {
		if budget.threads, err = strconv.Atoi(text); err != nil || budget.threads < 0 {
			return errors.New("expected a count of threads, or 0 for one for each CPU")
		}
		return nil
	}), "threads", "use `N` threads (default one for each CPU)")
	completeWords(cmd, "memory", nil)
	completeWords(cmd, "threads", nil)
	return budget
}

// addS3Flags adds --no-sign-request and --request-payer, which are named as in the AWS command line.
func addS3Flags(cmd *cobra.Command, options *pipeline.Options) {
	const requester = "requester"
	cmd.Flags().BoolVar(&options.NoSignRequest, "no-sign-request", false, "use S3 without credentials, for public buckets")
	cmd.Flags().Var(flagFunc(func(text string) error {
		if text != requester {
			return errors.New("expected the word requester, as in --request-payer requester")
		}
		options.RequesterPays = true
		return nil
	}), "request-payer", "set to `requester` to pay for the use of a requester-pays bucket")
	completeWords(cmd, "request-payer", []string{requester})
}

// parseShard parses the I/N of --shard.
func parseShard(text string) (pipeline.Shard, error) {
	before, after, _ := strings.Cut(text, "/")
	index, badIndex := strconv.Atoi(before)
	count, badCount := strconv.Atoi(after)
	if badIndex != nil || badCount != nil || index < 0 || index >= count {
		return pipeline.Shard{}, errors.New("expected I/N with I from 0 to N-1, such as 0/4")
	}
	return pipeline.Shard{Index: index, Count: count}, nil
}

// flagFunc is a flag that calls a function with each value, in the order typed.
type flagFunc func(value string) error

func (f flagFunc) Set(value string) error { return f(value) }
func (flagFunc) String() string           { return "" }
func (flagFunc) Type() string             { return "VALUE" }

// completeWords makes the shell offer these words for a flag, and no file names.
func completeWords(cmd *cobra.Command, flag string, words []string) {
	completeWith(cmd, flag, func() []string { return words })
}

// completeWith is completeWords for words that are listed only when the shell asks.
func completeWith(cmd *cobra.Command, flag string, words func() []string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		return words(), cobra.ShellCompDirectiveNoFileComp
	})
}

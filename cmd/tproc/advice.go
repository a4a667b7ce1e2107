package main

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tproc/tproc/pipeline/spec"
	"github.com/tproc/tproc/stages"
)

// explainFlagError adds advice to the error for an unknown flag, such as the flags that the user may have meant.
func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if words := cmd.Flags().Args(); !cmd.HasParent() && len(words) > 0 {
		return refuseUnknownCommand(cmd, words)
	}
	typed := unknown.GetSpecifiedName()
	if advice := stageAdvice(cmd, typed); advice != "" {
		return usagef("%w; %s", err, advice)
	}
	var names, likely []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		names = append(names, flag.Name)
		if len(typed) > 2 && strings.Contains(flag.Name, typed) {
			likely = append(likely, flag.Name)
		}
	})
	if nearest, ok := spec.Nearest(typed, names); ok && likely == nil {
		likely = []string{nearest}
	}
	if likely == nil {
		return usagef("%w; see %s --help", err, cmd.CommandPath())
	}
	return usagef("%w; did you mean --%s?", err, strings.Join(likely, " or --"))
}

// stageAdvice says where a stage or a stage's option belongs, for one that was typed as a flag that cmd lacks. For any
// other flag it returns "".
func stageAdvice(cmd *cobra.Command, typed string) string {
	example := optionExample(cmd, strings.ReplaceAll(typed, "-", "_"))
	switch cmd.Name() {
	case "convert":
		if example != "" {
			return "a stage's options go in its value, as in " + example
		}
	case "run", "plan", "finish":
		if i := slices.Index(spec.StageNames(), spec.OwnWord(typed)); i >= 0 {
			ending := map[string]string{"plan": " --dry-run", "finish": " --finish"}[cmd.Name()]
			return "list the stage in the pipeline file, or type tproc convert IN -o OUT " +
				spec.FlagExample(stages.Kinds()[i]) + ending
		}
		if example != "" {
			return "a stage's options go in the pipeline file"
		}
	}
	return ""
}

// optionExample shows how to set the stage option key. It uses a stage on the command line if one has that option, and
// otherwise the first stage that has it.
func optionExample(cmd *cobra.Command, key string) (first string) {
	var typed string
	for _, kind := range stages.Kinds() {
		example := spec.OptionExample(kind, key)
		first = cmp.Or(first, example)
		if !cmd.Flags().Changed(kind.New().Name()) {
			continue
		}
		if example == "" && key == "axis" {
			example = spec.OptionExample(kind, "axes")
		}
		typed = cmp.Or(example, typed)
	}
	return cmp.Or(typed, first)
}

// refuseSpacedIntegers catches --transpose 1 0, in which the parser would take 0 for an input.
func refuseSpacedIntegers(args []string) error {
	for i, flag := range args {
		if flag == "--" || strings.HasPrefix(flag, cobra.ShellCompRequestCmd) {
			break
		}
		takesIntegers := func(kind stages.Kind) bool { return flag == "--"+kind.New().Name() && spec.TakesIntegers(kind) }
		if flag != "--shape" && !slices.ContainsFunc(stages.Kinds(), takesIntegers) {
			continue
		}
		var integers []string
		for _, word := range args[i+1:] {
			if !isIntegers(word) || integers != nil && exists(word) {
				break
			}
			integers = append(integers, strings.Trim(word, ","))
		}
		if len(integers) > 1 {
			return usagef("%s takes one value, without spaces; write %[1]s %s", flag, strings.Join(integers, ","))
		}
	}
	return nil
}

func isIntegers(word string) bool {
	return !slices.ContainsFunc(strings.Split(strings.Trim(word, ","), ","), func(field string) bool {
		_, err := strconv.ParseInt(field, 10, 64)
		return err != nil
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

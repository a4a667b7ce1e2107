package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tproc/tproc/pipeline/spec"
	"github.com/tproc/tproc/stages"
)

// stageReport describes a stage.
type stageReport struct {
	Name    string        `json:"name"`
	Summary string        `json:"summary"`
	Example string        `json:"example"`
	Flag    string        `json:"flag_example"`
	Options []spec.Option `json:"options"`
}

func stagesCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:       "stages [STAGE]",
		Short:     "List the stages, or the options of one",
		Example:   "  tproc stages\n  tproc stages quantize",
		Args:      wantArgs(0, 1),
		ValidArgs: spec.StageNames(),
		RunE: func(_ *cobra.Command, args []string) error {
			var reports []stageReport
			for _, kind := range stages.Kinds() {
				stage := kind.New()
				if len(args) == 0 || slices.Contains(args, stage.Name()) {
					reports = append(reports, stageReport{
						Name:    stage.Name(),
						Summary: kind.Summary,
						Example: kind.Example,
						Flag:    spec.FlagExample(kind),
						Options: spec.StageOptions(stage),
					})
				}
			}
			switch {
			case reports == nil:
				return usagef("unknown stage %q; %s", args[0], spec.Suggest(args[0], spec.StageNames()))
			case c.json:
				return c.printJSON(reports)
			case len(args) == 1:
				return c.print(renderStage(reports[0], painter(c.stdout)))
			}
			var list table
			for _, report := range reports {
				list.add(plain, report.Name, report.Summary)
			}
			return c.print(list.render(painter(c.stdout)) + "\nType \"tproc stages STAGE\" for a stage's options.\n")
		},
	}
}

func renderStage(stage stageReport, paint paint) string {
	options := table{indent: "  "}
	for _, option := range stage.Options {
		options.add(plain, option.Key, option.Help)
		for words := range slices.Chunk(option.Choices, 9) {
			options.add(faint, "", strings.Join(words, " "))
		}
	}
	return paint(bold, stage.Name) + ": " + stage.Summary + "\n\n" + options.render(paint) +
		"\nIn a file:  - " + stage.Name + ": " + stage.Example + "\nAs a flag:  " + stage.Flag + "\n"
}

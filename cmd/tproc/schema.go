package main

import (
	"github.com/spf13/cobra"

	"github.com/tproc/tproc/pipeline/spec"
)

func schemaCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of the pipeline file",
		Long: `Print the JSON Schema of the pipeline file. An editor with a YAML language server
completes and checks a pipeline whose first line is:

  # yaml-language-server: $schema=pipeline.schema.json`,
		Example:           "  tproc schema > pipeline.schema.json",
		Args:              wantArgs(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			schema, err := spec.Schema()
			if err != nil {
				return err
			}
			return c.print(string(schema))
		},
	}
}

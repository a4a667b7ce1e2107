package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// onceValue is a flag's value that may be set only once.
type onceValue struct {
	pflag.Value
	flag   *pflag.Flag
	advice string
}

// allowOnce refuses a second use of a flag that users may take for a list. The last would win without a word.
func allowOnce(cmd *cobra.Command, name, advice string) {
	flag := cmd.Flags().Lookup(name)
	flag.Value = &onceValue{Value: flag.Value, flag: flag, advice: advice}
}

func (v *onceValue) Set(text string) error {
	if v.flag.Changed {
		return errors.New("it is given twice; " + v.advice)
	}
	return v.Value.Set(text)
}

const oneOutput = "for the files of a split, use a template such as 'out/{index}.npy'"

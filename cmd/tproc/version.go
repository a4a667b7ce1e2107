package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/tproc/tproc/kernels/tier"
)

// release is the version that the Makefile links in. If it is empty, the module's version is reported.
var release string

// versionReport describes this build, and the kernels that it uses on this processor.
type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	Kernels  string `json:"kernels"`
}

func versionCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version and the kernel tier in use",
		Example:           "  tproc version\n  " + tier.Variable + "=generic tproc version",
		Args:              wantArgs(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return printVersion(c) },
	}
}

func printVersion(c *console) error {
	report := versionReport{release, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, tier.Active().String()}
	if build, ok := debug.ReadBuildInfo(); ok && release == "" {
		report.Version = build.Main.Version
	}
	if c.json {
		return c.printJSON(report)
	}
	return c.print(fmt.Sprintf("tproc %s %s %s\nkernels: %s\n", report.Version, report.Go, report.Platform, report.Kernels))
}

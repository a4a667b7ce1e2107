package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/pipeline/spec"
)

// viewer is what inspect, stats and diff share: their flags, and the way to their inputs.
type viewer struct {
	*console
	inputKeys keyFlags[pipeline.Input]
	budget    *budgetFlags
	options   pipeline.Options
	picture   string // the path of a plot or image to write
}

func (v *viewer) addFlags(cmd *cobra.Command) {
	v.inputKeys = addInputFlags(cmd)
	v.budget = addBudgetFlags(cmd)
	addS3Flags(cmd, &v.options)
	cmd.Flags().StringVar(&v.options.TempDir, "tmpdir", "", "keep scratch files in this `FOLDER`")
	_ = cmd.MarkFlagDirname("tmpdir") // the flag exists
	cmd.Flags().BoolVarP(&v.quiet, "quiet", "q", false, "show no progress bar and no closing line")
}

// jobFor describes the reading of some paths, by the command's flags.
func (v *viewer) jobFor(paths ...string) (j job.Job, err error) {
	var input pipeline.Input
	if err := spec.Set(&input, "path", "input", paths); err != nil {
		return j, err
	}
	if err := v.inputKeys.apply(&input); err != nil {
		return j, err
	}
	if err := v.connectInput(&input); err != nil {
		return j, err
	}
	return job.Job{Input: job.Input(input), Output: job.Output{Path: v.picture}, Memory: v.budget.memory, Options: job.Options{
		Threads:       v.budget.threads,
		TempDir:       v.options.TempDir,
		NoSignRequest: v.options.NoSignRequest,
		RequesterPays: v.options.RequesterPays,
		LimitHeap:     true,
	}}, nil
}

// find lists the inputs at some paths. One that is missing or damaged does not hide the others.
func (v *viewer) find(ctx context.Context, paths []string) (*catalog.Catalog, error) {
	j, err := v.jobFor(paths...)
	if err != nil {
		return nil, err
	}
	j.KeepGoing = true
	return catalog.Find(ctx, j)
}

// pictureFormat gives the picture's extension, if that is one of formats or there is no picture.
func (v *viewer) pictureFormat(flag string, formats ...string) (string, error) {
	format := strings.TrimPrefix(strings.ToLower(filepath.Ext(v.picture)), ".")
	if v.picture != "" && !slices.Contains(formats, format) {
		return "", usagef("--%s takes a file that ends in .%s, not %q", flag, strings.Join(formats, " or ."), v.picture)
	}
	return format, nil
}

// watch draws a progress bar until stop is called. The catalogs share their threads.
func (v *viewer) watch(catalogs ...*catalog.Catalog) (stop func()) {
	bar := v.newProgress()
	if bar == nil {
		return func() {}
	}
	done := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ticks := time.Tick(progressDelay / 2); ; {
			select {
			case <-done:
				bar.clear()
				return
			case <-ticks:
				now := pipeline.Progress{Files: catalogs[0].Len()}
				now.Done, now.Total, now.FilesDone = catalogs[0].Progress()
				for _, other := range catalogs[1:] {
					_, total, _ := other.Progress()
					now.Total += total
				}
				bar.update(now)
			}
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}

// viewReport is the part of a JSON report that follows its list.
type viewReport struct {
	Equal    *bool         `json:"equal,omitempty"`
	Outputs  []string      `json:"outputs,omitempty"`
	Notices  []string      `json:"notices,omitempty"`
	Failures []errorReport `json:"failures,omitempty"`
	Status   int           `json:"status"`
}

// printList writes a JSON report an item at a time, since a long list would not fit in memory as text.
func printList[T any](c *console, key string, items []T, rest viewReport) error {
	out := bufio.NewWriter(c.stdout)
	write := func(before, indent string, value any, skip int) error {
		text, err := json.MarshalIndent(value, indent, "  ")
		if err == nil {
			_, err = out.WriteString(before + safeJSON(string(text[skip:])))
		}
		return err
	}
	_, _ = fmt.Fprintf(out, "{\n  %q: [", key) // Flush reports a failure
	before := "\n    "
	for _, item := range items {
		if err := write(before, "    ", item, 0); err != nil {
			return err
		}
		before = ",\n    "
	}
	if err := write("\n  ],", "", rest, len("{")); err != nil {
		return err
	}
	_ = out.WriteByte('\n')
	return out.Flush()
}

// conclude prints the results of inspect or stats, and then the failures. Caption describes the picture, if one was written.
func conclude[T any](v *viewer, inputs *catalog.Catalog, key string, results []T, failures []error, caption string, printText func() error) error {
	report := viewReport{Notices: inputs.Notices()}
	if caption != "" {
		report.Outputs = []string{v.picture}
	}
	for _, failure := range failures {
		report.Failures = append(report.Failures, reportError(failure))
		if report.Status = max(report.Status, statusFailed); errors.Is(failure, pipeline.ErrInvalid) {
			report.Status = statusInvalid
		}
	}
	if len(results) == 0 && len(failures) == 1 {
		return failures[0]
	}
	if v.json {
		printText = func() error { return printList(v.console, key, results, report) }
	}
	err := printText()
	if !v.json {
		v.notices(report.Notices)
	}
	for _, failure := range failures {
		v.complain(failure)
	}
	if caption != "" && !v.quiet && !v.json {
		v.say("", plain, "wrote "+v.picture+": "+caption)
	}
	if report.Status != statusDone {
		return exitStatus(report.Status)
	}
	return err
}

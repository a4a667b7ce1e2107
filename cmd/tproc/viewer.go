package main

import (
	"context"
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

// viewer holds the flags that inspect, stats and diff share, and finds their inputs.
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

// jobFor returns the job that reads paths as the command's flags ask.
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

// pictureFormat returns the extension of the picture to write, which must be one of formats. It returns "" if no
// picture was asked for.
func (v *viewer) pictureFormat(flag string, formats ...string) (string, error) {
	format := strings.TrimPrefix(strings.ToLower(filepath.Ext(v.picture)), ".")
	if v.picture != "" && !slices.Contains(formats, format) {
		return "", usagef("--%s takes a file that ends in .%s, not %q", flag, strings.Join(formats, " or ."), v.picture)
	}
	return format, nil
}

// watch draws a progress bar until stop is called. The catalogs share one engine, so the first one's count of bytes
// read covers them all.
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

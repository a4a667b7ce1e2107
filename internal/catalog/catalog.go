// Package catalog opens the inputs of a job for a command that reads their tensors itself, such as inspect, stats or diff.
package catalog

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/internal/chain"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/filesets"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/internal/storage"
)

// Catalog is the inputs of one job. Its methods may be called from many goroutines.
type Catalog struct {
	opener *inputs.Opener
	chain  *chain.Chain
	inputs []*inputs.Input
	close  func() error // gives back the resources, which two catalogs may share

	identities         sync.Map // of the files opened so far
	opened, openedSize atomic.Int64
}

// Find lists the inputs of a job. The job's Output is used only by Publish. The caller closes the Catalog.
func Find(ctx context.Context, j job.Job) (*Catalog, error) {
	all, err := find(ctx, &j)
	if err != nil {
		return nil, err
	}
	return all[0], nil
}

// FindPair is Find for two jobs that are read side by side, with one set of threads and within the memory of the first.
// A session of either reads the tensors of both. Their columns of one number a row count as tensors.
func FindPair(ctx context.Context, first, second job.Job) (a, b *Catalog, err error) {
	if slices.Contains(first.InputPaths(), storage.Standard) && slices.Contains(second.InputPaths(), storage.Standard) {
		return nil, nil, errs.Invalidf("standard input can be read only once")
	}
	all, err := find(ctx, &first, &second)
	if err != nil {
		return nil, nil, err
	}
	return all[0], all[1], nil
}

func find(ctx context.Context, jobs ...*job.Job) (all []*Catalog, err error) {
	for _, j := range jobs {
		j.ReadOnly = true
		if err := j.Check(); err != nil {
			return nil, err
		}
	}
	resources := job.NewResources(jobs[0], slices.ContainsFunc(jobs, (*job.Job).IsRemote))
	closeOnce := sync.OnceValue(resources.Close)
	for _, j := range jobs {
		c := &Catalog{close: closeOnce}
		if err := c.list(ctx, job.Env{Job: j, Resources: resources, Report: &job.Report{}}); err != nil {
			c.Close()
			return nil, err
		}
		c.opener.Comparing = len(jobs) > 1
		all = append(all, c)
	}
	return all, nil
}

func (c *Catalog) list(ctx context.Context, env job.Env) (err error) {
	if c.chain, err = chain.Prepare(env.Stages); err != nil {
		return err
	}
	if c.opener, err = inputs.NewOpener(env, c.chain, filesets.Readers()); err != nil {
		return err
	}
	finder := inputs.Finder{Opener: c.opener}
	c.inputs, err = finder.Find(ctx)
	env.Budget.SetInputs(len(c.inputs))
	return err
}

// Len is the number of inputs. Files that are joined, or that hold one model, count as one.
func (c *Catalog) Len() int { return len(c.inputs) }

// Name returns what Contents.Name and Contents.Below would be, without opening the input.
func (c *Catalog) Name(index int) (name, below string) {
	return c.inputs[index].Name(), c.inputs[index].Origin().Below
}

// ForEach is parallel.ForEach on as many goroutines as suit the catalog's threads and stores.
func (c *Catalog) ForEach(ctx context.Context, count int, do func(i int) error) error {
	return parallel.ForEach(ctx, count, c.opener.FilesAtOnce(), do)
}

// Unused reports a stage or glob that took nothing from the inputs opened so far.
func (c *Catalog) Unused() error { return cmp.Or(c.opener.UnusedGlob(), c.chain.CheckUsed()) }

// Notices says what the user should know about the inputs, such as the files of a folder that are not read.
func (c *Catalog) Notices() []string { return c.opener.Report.Notices() }

// Notice adds to the Notices.
func (c *Catalog) Notice(text string) { c.opener.Report.Notice(text) }

// Spare is the bytes of the budget that reading leaves to the caller. A run would gather its writes in them.
func (c *Catalog) Spare() int64 { return c.opener.Budget.Engine.Slabs }

// Progress returns the bytes read so far and an estimate of them all, which takes the inputs not yet opened to be
// like the others. It also returns how many inputs are done.
func (c *Catalog) Progress() (read, total int64, done int) {
	read, _ = c.opener.Engine.Moved()
	opened := c.opened.Load()
	return read, c.openedSize.Load() / max(opened, 1) * int64(c.Len()), int(max(opened-1, 0))
}

// Publish writes a small file to the job's output path, whole or not at all. It refuses to replace a file that has been opened.
func (c *Catalog) Publish(ctx context.Context, content []byte) error {
	path, stores := c.opener.OutputPath(), c.opener.Stores
	old, err := stores.Existing(ctx, path)
	if err != nil {
		return errs.InFile(path, err)
	}
	if _, isInput := c.identities.Load(old.Identity); isInput {
		return errs.Invalidf("%s is also an input; name another file", path)
	}
	if err := replace.CheckOutsideTrees(ctx, stores, replace.File{Existing: old, Path: path}); err != nil {
		return err
	}
	return errs.InFile(path, stores.Publish(ctx, path, content, nil))
}

// Close gives back the catalog's memory. Its inputs must be closed first.
func (c *Catalog) Close() { _ = c.close() } // Publish has waited for all that was written

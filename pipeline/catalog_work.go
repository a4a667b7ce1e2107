package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/raw"
)

// Catalogs finds the inputs of two pipelines that are to be read side by side, with one set of threads
// and within the memory of one. A session of either reads the tensors of both. The caller closes both.
// Their columns of one number a row count as tensors.
func Catalogs(ctx context.Context, first, second *Pipeline, options Options) (a, b *Catalog, err error) {
	if slices.Contains(first.inputPaths(), standardStream) && slices.Contains(second.inputPaths(), standardStream) {
		return nil, nil, invalidf("standard input can be read only once")
	}
	a, b = &Catalog{}, &Catalog{}
	if a.run, err = first.start(ctx, options, false); err != nil {
		return nil, nil, err
	}
	if b.run, err = second.start(ctx, options, false); err != nil {
		a.Close()
		return nil, nil, err
	}
	a.run.comparing, b.run.comparing = true, true
	owner, guest := a.run, b
	if owner.remote == nil && b.run.remote != nil {
		owner, guest = b.run, a
	}
	guest.Close()
	r := guest.run
	r.budget, r.readMemory = owner.budget, owner.readMemory
	r.engine, r.scratch, r.local, r.remote = owner.engine, owner.scratch, owner.local, owner.remote
	if err = a.find(ctx); err == nil {
		err = b.find(ctx)
	}
	if err != nil {
		a.Close()
		b.Close()
		return nil, nil, err
	}
	return a, b, nil
}

// Traits tells from a path's extension whether the file gives its own type and shape,
// and whether it holds one tensor without a name.
func Traits(path string) (described, nameless bool) {
	f := formatByExtension(path)
	return f != nil && f != &raw.Format, isLoneFile(path)
}

// Name gives what Contents.Name and Contents.Below would, without opening the input.
func (c *Catalog) Name(index int) (name, below string) {
	return c.units[index].name(), c.units[index].origin().below
}

// ForEach calls do for 0 to count-1, on as many goroutines as suit the catalog's threads and stores.
// After an error it starts no more, and returns that of the lowest index.
func (c *Catalog) ForEach(ctx context.Context, count int, do func(i int) error) error {
	return forEach(ctx, count, c.run.openers(), do)
}

func (c *Catalog) noteOpened(s *source) {
	c.opened.Add(1)
	c.openedSize.Add(s.size())
	for _, in := range s.inputs {
		if identity := in.Entry().Identity; identity != "" {
			c.identities.Store(identity, true)
		}
	}
}

// Progress says how much of the inputs has been read, taking those not yet opened to be like the others.
func (c *Catalog) Progress() Progress {
	read, _ := c.run.engine.Moved()
	opened := c.opened.Load()
	total := c.openedSize.Load() / max(opened, 1) * int64(c.Len())
	return Progress{Done: read, Total: total, FilesDone: int(max(opened-1, 0)), Files: c.Len()}
}

// Publish writes a small file to the pipeline's output path, whole or not at all, and closes the catalog.
// It refuses to replace a file that the catalog has opened.
func (c *Catalog) Publish(ctx context.Context, data []byte) error {
	path := c.run.outputPath
	files := c.run.storeOf(path)
	old, err := c.run.existing(ctx, path)
	if err != nil {
		return inFile(path, err)
	}
	if _, isInput := c.identities.Load(old.Identity); isInput {
		return invalidf("%s is also an input; name another file", path)
	}
	pending, err := files.Create(ctx, path, int64(len(data)))
	if err != nil {
		return inFile(path, err)
	}
	if _, err := pending.Write(data); err != nil {
		pending.Discard()
		return inFile(path, err)
	}
	done := make(chan error, 1)
	files.Commit(ctx, []store.Step{{Publish: pending}}, func(err error) { done <- err })
	closing := c.close()
	return inFile(path, cmp.Or(<-done, closing))
}

// Spare is the bytes of the budget that scanning leaves to the caller: those that a run would gather its writes in.
func (c *Catalog) Spare() int64 { return c.run.budget.engine.Slabs }

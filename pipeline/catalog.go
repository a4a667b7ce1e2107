package pipeline

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
)

// Catalog is the inputs of a pipeline, for a caller that reads their tensors itself.
type Catalog struct {
	run   *run
	units []*unit

	closed             bool     // or its resources are another catalog's
	identities         sync.Map // of the files opened
	opened, openedSize atomic.Int64
}

// Catalog finds the pipeline's inputs. Its Output is used only by Publish. The caller closes the Catalog.
func (p *Pipeline) Catalog(ctx context.Context, options Options) (*Catalog, error) {
	r, err := p.start(ctx, options, false)
	if err != nil {
		return nil, err
	}
	c := &Catalog{run: r}
	if err := c.find(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Catalog) find(ctx context.Context) (err error) {
	c.units, err = c.run.findUnits(ctx)
	c.run.units = len(c.units)
	return err
}

// Len is the number of inputs. Files that are joined, or that hold one model, count as one.
func (c *Catalog) Len() int { return len(c.units) }

// Unused reports a stage or glob that took nothing from the inputs opened so far.
func (c *Catalog) Unused() error { return c.run.checkAllUsed() }

// Notices says what the user should know of the inputs, such as the files of a folder that are not read.
func (c *Catalog) Notices() []string { return c.run.result.Notices }

// Close gives back the catalog's memory. Its inputs must be closed first.
func (c *Catalog) Close() { _ = c.close() }

func (c *Catalog) close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	return c.run.close()
}

// Contents is one open input, after the pipeline's stages.
type Contents struct {
	Name     string // as the user would write it
	Below    string // the part of its path below the folder or the glob's fixed start
	Format   Format
	Nameless bool  // the format holds one tensor without a name, which is named after the file
	Size     int64 // of its files
	Tensors  []*lazy.Tensor
	Metadata []format.Pair
	Table    *format.Table // nil unless the tensors are columns
	// Session reads the tensors.
	Session *engine.Session

	source *source
}

// Open reads the headers of one input, counted from 0. The caller closes it.
func (c *Catalog) Open(ctx context.Context, index int) (*Contents, error) {
	r := c.run
	s, err := r.open(ctx, c.units[index])
	if err != nil {
		return nil, err
	}
	c.noteOpened(s)
	w, err := r.load(s)
	if err == nil {
		err = r.transform(ctx, w, nil)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	first := s.parts[0].format
	if table := w.header.Table; table != nil {
		table.Rows = *w.Rows
	}
	return &Contents{
		Name: s.name(), Below: s.origin().below, Format: Format(first.Name), Nameless: first.SingleTensor, Size: s.size(),
		Tensors: w.Tensors, Metadata: w.header.Metadata, Table: w.header.Table, Session: r.engine.NewSession(r.scratch), source: s,
	}, nil
}

// Locate names the input in an error from reading it.
func (c *Contents) Locate(err error) error {
	if err == nil {
		return nil
	}
	return inFile(c.Name, cmp.Or(c.source.eachPipe((*format.PipeWatch).CutShort), err))
}

// Verify fails if a file has changed since it was opened.
func (c *Contents) Verify() error { return c.source.verify() }

// Close closes the files.
func (c *Contents) Close() {
	_ = c.Session.Close()
	c.source.close()
}

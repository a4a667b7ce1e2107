package catalog

import (
	"cmp"
	"context"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
)

// Contents is one open input, after the job's stages.
type Contents struct {
	Name     string // as the user would write it
	Below    string // see inputs.Match
	Format   job.Format
	Nameless bool  // the file holds one tensor without a name, which is named after the file
	Size     int64 // of its files
	Tensors  []*lazy.Tensor
	Metadata []format.Pair
	Table    *format.Table // nil unless the tensors are columns
	// Session reads the tensors.
	Session *engine.Session

	source *inputs.Source
}

// Open reads the headers of the input with an index. The caller closes it.
func (c *Catalog) Open(ctx context.Context, index int) (*Contents, error) {
	s, err := c.opener.Open(ctx, c.inputs[index])
	if err != nil {
		return nil, err
	}
	c.noteOpened(s)
	d, err := c.opener.Load(s)
	if err == nil {
		_, err = c.chain.Run(ctx, c.opener, d, nil)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	if table := d.Header.Table; table != nil {
		table.Rows = *d.Rows
	}
	return &Contents{
		Name:     s.Name(),
		Below:    s.Origin().Below,
		Format:   job.Format(s.InputFormat().Name),
		Nameless: s.IsNameless(),
		Size:     s.Size(),
		Tensors:  d.Tensors,
		Metadata: d.Header.Metadata,
		Table:    d.Header.Table,
		Session:  c.opener.Engine.NewSession(c.opener.Scratch),
		source:   s,
	}, nil
}

func (c *Catalog) noteOpened(s *inputs.Source) {
	c.opened.Add(1)
	c.openedSize.Add(s.Size())
	for _, in := range s.Opened() {
		if identity := in.Entry().Identity; identity != "" {
			c.identities.Store(identity, true)
		}
	}
}

// Locate names the input in an error from reading it. A pipe that ended too soon is reported in its place.
func (c *Contents) Locate(err error) error {
	if err == nil {
		return nil
	}
	return errs.InFile(c.Name, cmp.Or(c.source.CheckPipes(), err))
}

// Verify fails if a file has changed since it was opened.
func (c *Contents) Verify() error { return c.source.Verify() }

// Close closes the files.
func (c *Contents) Close() {
	_ = c.Session.Close() // scratch space holds nothing that is still needed
	c.source.Close()
}

// UnstackLike cuts up a model's stacked experts where the other input has them as separate layers, so that the two pair up.
func (c *Contents) UnstackLike(other *Contents) {
	if len(c.source.Files) > 1 {
		return // the tensors of a join are not those of one file
	}
	file := c.source.Files[0]
	c.Tensors = hf.UnstackLike(file.File, c.Tensors, other.Tensors, storage.IsRemote(file.Path))
}

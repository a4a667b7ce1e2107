package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// ErrTaken matches the error for a sidecar's name that other codes have.
var ErrTaken = errors.New("give the output another name")

// Pending is a sidecar that is not yet published.
type Pending struct {
	store.Pending
	name   Name
	before state
}

// state is what lies at an output's paths before a commit.
type state struct {
	codes   bool    // there are codes, or plain data, to replace
	sidecar bool    // there is a sidecar or marker to replace
	marker  *marker // if it is a marker
}

// spares counts the spares that may hold the parameters of the codes to replace.
func (s state) spares() int {
	switch {
	case s.marker != nil:
		return s.marker.Spares
	case s.sidecar:
		return 1
	}
	return 0
}

// Create starts a sidecar under the Name from Choose. The size is that of its Layout.
// It refuses if another file has its parameters there, or the file there is no sidecar.
func Create(ctx context.Context, st store.Store, name Name, size int64) (*Pending, error) {
	before, err := survey(ctx, st, name, true)
	if err != nil {
		return nil, err
	}
	path := name.Path()
	if before.codes {
		path = name.spare(before.spares())
	}
	pending, err := create(ctx, st, name, path, size)
	if err != nil {
		return nil, err
	}
	return &Pending{pending, name, before}, nil
}

// create starts a sidecar, marker or spare that is as private as the codes of name.
func create(ctx context.Context, st store.Store, name Name, path string, size int64) (store.Pending, error) {
	pending, err := st.Create(ctx, path, size)
	if err != nil {
		return nil, err
	}
	if err := store.InheritAccess(pending, name.codes()); err != nil {
		pending.Discard()
		return nil, err
	}
	return pending, nil
}

func survey(ctx context.Context, st store.Store, name Name, quantized bool) (s state, err error) {
	f, err := peek(ctx, st, name.Path())
	if err != nil {
		return s, err
	}
	defer f.close()
	if !quantized && (f == nil || f.unreadable != nil || f.namesOther(name)) {
		return s, nil // plain data removes only what is known to be its own
	}
	if f != nil {
		if f.unreadable != nil {
			return s, &ForeignError{name.Path()}
		}
		owner, err := f.otherOwner(ctx, st, name)
		if err != nil {
			return s, err
		}
		if owner != "" {
			return s, fmt.Errorf("%q holds the parameters of %q; %w", name.Path(), owner, ErrTaken)
		}
		if err := f.checkUnused(ctx, st, name); err != nil {
			return s, err
		}
		s.sidecar, s.marker = true, f.Marker
	}
	if s.spares() >= maxSpares {
		return s, fmt.Errorf("%d runs in a row were interrupted while they replaced %q; remove it first", s.spares(), name.codes())
	}
	s.codes, err = exists(ctx, st, name.codes())
	return s, err
}

// checkUnused refuses to touch a sidecar whose codes are gone, if they may be there under another extension.
// Attach gives it to any file that it fits.
func (f *found) checkUnused(ctx context.Context, st store.Store, name Name) error {
	if f.Quant == nil {
		return nil
	}
	if there, err := exists(ctx, st, name.Base+f.Extension); there || err != nil {
		return err
	}
	paths, err := st.Glob(ctx, store.EscapePattern(name.Base)+".*")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	element, shape := f.Quant.Stored()
	size := shape.Count() * int64(element.Size())
	for _, path := range paths {
		if path == name.codes() || Usual(path).Base != name.Base {
			continue
		}
		entry, err := st.Stat(ctx, path)
		if err != nil {
			return err
		}
		// A file of codes is as long as they are, plus a header or 4 bytes a row.
		const header = 256
		if extra := entry.Size - size; extra >= 0 && (extra <= header || len(shape) > 0 && extra == 4*shape[0]) {
			return fmt.Errorf("%q may hold the parameters of %q; give the output another name, or remove the sidecar if it does not", name.Path(), path)
		}
	}
	return nil
}

// Steps gives the commit that publishes codes at codesPath with the sidecar from Create. For plain data
// params is nil, and the old sidecar goes. After any step, Attach finds the old output or the new one, whole.
// If Steps fails, codes and params are still the caller's to discard.
func Steps(ctx context.Context, st store.Store, codesPath string, codes store.Pending, params *Pending) ([]store.Step, error) {
	c := commit{st: st, codes: codes}
	var err error
	if params != nil {
		c.params, c.name, c.before = params.Pending, params.name, params.before
	} else if c.name, err = current(ctx, st, codesPath); err == nil {
		c.before, err = survey(ctx, st, c.name, false)
	}
	if err != nil {
		return nil, err
	}
	switch {
	case params == nil && !c.before.sidecar:
		c.publish(codes)
	case !c.before.codes:
		err = c.add(ctx)
	default:
		err = c.replace(ctx)
	}
	if err != nil {
		for _, made := range c.made {
			made.Discard()
		}
		return nil, err
	}
	return c.steps, nil
}

// commit builds the steps for one output.
type commit struct {
	st            store.Store
	name          Name
	before        state
	codes, params store.Pending
	steps         []store.Step
	made          []store.Pending
}

func (c *commit) publish(p store.Pending) { c.steps = append(c.steps, store.Step{Publish: p}) }

func (c *commit) remove(path string) { c.steps = append(c.steps, store.Step{Path: path}) }

// add publishes where no codes are. A sidecar without codes misleads nobody, so it is settled first.
func (c *commit) add(ctx context.Context) error {
	if c.before.sidecar {
		if err := c.removeSpares(ctx, c.before.spares()); err != nil {
			return err
		}
	}
	if c.params != nil {
		c.publish(c.params)
	} else {
		c.remove(c.name.Path())
	}
	c.publish(c.codes)
	return nil
}

func (c *commit) replace(ctx context.Context) error {
	old := c.before
	m := marker{Spares: old.spares(), Plain: c.params == nil || !old.sidecar || old.marker != nil && old.marker.Plain}
	if old.sidecar && old.marker == nil {
		if err := c.copyToSpare(ctx); err != nil {
			return err
		}
	}
	if c.params != nil {
		c.publish(c.params)
		m.Spares++
	}
	if err := c.mark(ctx, m); err != nil {
		return err
	}
	c.publish(c.codes)
	if c.params != nil {
		c.steps = append(c.steps, store.Step{Path: c.name.spare(m.Spares - 1), RenameTo: c.name.Path()})
		return c.removeSpares(ctx, m.Spares)
	}
	// The marker goes last, since nothing else would make the next run look for spares.
	if err := c.mark(ctx, marker{Plain: true}); err != nil {
		return err
	}
	err := c.removeSpares(ctx, m.Spares)
	c.remove(c.name.Path())
	return err
}

// copyToSpare keeps the old sidecar. A rename would leave the old codes looking plain for a moment.
func (c *commit) copyToSpare(ctx context.Context) error {
	in, err := c.st.Open(ctx, c.name.Path())
	if err != nil {
		return err
	}
	defer in.Close() //nolint:errcheck // only read
	size, err := in.Size()
	if err != nil {
		return err
	}
	spare, err := c.create(ctx, c.name.spare(0), size)
	if err != nil {
		return err
	}
	if _, err := io.CopyBuffer(spare, io.NewSectionReader(in, 0, size), make([]byte, min(size+1, 256<<10))); err != nil {
		return err
	}
	return in.Verify()
}

func (c *commit) mark(ctx context.Context, m marker) error {
	layout, err := record{Marker: &m}.layout(c.name)
	if err != nil {
		return err
	}
	out, err := c.create(ctx, c.name.Path(), layout.Size)
	if err != nil {
		return err
	}
	return layout.Write(ctx, out, noTensors{})
}

// create starts a file that the next step publishes.
func (c *commit) create(ctx context.Context, path string, size int64) (store.Pending, error) {
	pending, err := create(ctx, c.st, c.name, path, size)
	if err == nil {
		c.made = append(c.made, pending)
		c.publish(pending)
	}
	return pending, err
}

// removeSpares removes the first count spares and any that a killed run left after them.
// It starts with the last, so that what a kill leaves is again numbered from 0 without a gap.
func (c *commit) removeSpares(ctx context.Context, count int) error {
	for ; ; count++ {
		there, err := exists(ctx, c.st, c.name.spare(count))
		if err != nil {
			return err
		}
		if !there {
			break
		}
	}
	for number := count - 1; number >= 0; number-- {
		c.remove(c.name.spare(number))
	}
	return nil
}

// noTensors is the Filler of a marker.
type noTensors struct{ format.Filler }

func (noTensors) Fill(context.Context, []format.Target) error { return nil }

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

// ErrTaken is wrapped by the error for a sidecar path that already belongs to another file of codes.
var ErrTaken = errors.New("give the output another name")

// Pending is a sidecar that is not yet published.
type Pending struct {
	store.Pending
	name   Name
	before state
}

// state describes the files that are at an output's paths before a commit.
type state struct {
	codes   bool    // there are codes, or plain data, to replace
	sidecar bool    // there is a sidecar or marker to replace
	marker  *marker // set if that file is a marker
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

// Create starts a sidecar under the Name from Choose. The size is that of the Layout from Plan. Create fails if the
// path holds another file's sidecar, or a file that is not a sidecar.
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

// create starts a sidecar, marker or spare at path, with the same permissions as the codes of name.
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

// survey finds out what a new output would replace. The flag quantized says whether that output has a sidecar.
func survey(ctx context.Context, st store.Store, name Name, quantized bool) (s state, err error) {
	f, err := peek(ctx, st, name.Path())
	if err != nil {
		return s, err
	}
	defer f.close()
	if !quantized && (f == nil || f.unreadable != nil || f.hasOtherExtension(name)) {
		return s, nil // an unquantized output removes an old sidecar only if that is certainly its own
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
		s.sidecar = true
		s.marker = f.Marker
	}
	if s.spares() >= maxSpares {
		return s, fmt.Errorf("%d runs in a row were interrupted while they replaced %q; remove it first",
			s.spares(), name.codes())
	}
	s.codes, err = exists(ctx, st, name.codes())
	return s, err
}

// checkUnused fails if the sidecar may still be in use, although the file that it was written for is gone. The user may
// have renamed that file to another extension, and Attach uses a sidecar for any file that it fits.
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
		// A file could hold these codes if its size is theirs plus a small header, or plus 4 bytes per row as in fvecs.
		const header = 256
		if extra := entry.Size - size; extra >= 0 && (extra <= header || len(shape) > 0 && extra == 4*shape[0]) {
			return fmt.Errorf("%q may hold the parameters of %q; "+
				"give the output another name, or remove the sidecar if it does not", name.Path(), path)
		}
	}
	return nil
}

// Steps returns the steps of a commit that publishes codes at codesPath, together with params, the sidecar from Create.
// For an unquantized output params is nil, and any old sidecar is removed. If the run is killed after any step, Attach
// finds either the complete old output or the complete new one.
//
// If Steps fails, the caller must still discard codes and params.
func Steps(
	ctx context.Context, st store.Store, codesPath string, codes store.Pending, params *Pending,
) ([]store.Step, error) {
	c := commit{st: st, codes: codes}
	var err error
	if params != nil {
		c.params = params.Pending
		c.name = params.name
		c.before = params.before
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

// add builds the steps for an output that replaces no codes. The sidecar goes first, because a sidecar without codes
// misleads nobody, while codes without their sidecar would look like plain data.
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

// replace builds the steps for an output that replaces a file, with the spares and marker that the package comment
// describes.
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
	// The marker is removed last, because it is what makes the next run look for leftover spares.
	if err := c.mark(ctx, marker{Plain: true}); err != nil {
		return err
	}
	err := c.removeSpares(ctx, m.Spares)
	c.remove(c.name.Path())
	return err
}

// copyToSpare copies the old sidecar to spare 0. Renaming it instead would leave the old codes without a sidecar for a
// moment, so that they looked like plain data.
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

// mark adds a step that publishes the marker m in place of the sidecar.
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

// create starts a file, and adds the step that publishes it.
func (c *commit) create(ctx context.Context, path string, size int64) (store.Pending, error) {
	pending, err := create(ctx, c.st, c.name, path, size)
	if err == nil {
		c.made = append(c.made, pending)
		c.publish(pending)
	}
	return pending, err
}

// removeSpares removes the first count spares, and any further ones that a killed run left. It goes from the highest
// number down, so that if this run is killed too, the remaining spares are still numbered from 0 without a gap.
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

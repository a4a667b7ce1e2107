package execute

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/sidecar"
)

// Written is an output whose bytes are all there, and which waits to be published.
type Written struct {
	*outputs.File
	// Data is nil for standard output, and for a file that a shard has published.
	Data store.Pending
	Size int64

	parameters *sidecar.Pending
}

// Discard drops what was written.
func (w *Written) Discard() {
	if w.Data != nil {
		w.Data.Discard()
	}
	if w.parameters != nil {
		w.parameters.Discard()
	}
}

// Write computes a file, which is one of the outputs that have a digest, and its sidecar.
// The caller discards or publishes what it returns, after an error too.
func (e *Executor) Write(ctx context.Context, file *outputs.File, digest label.Digest) (w *Written, err error) {
	if file.Later != nil {
		return e.writeLater(ctx, file, digest)
	}
	if file.Format.IsTree() {
		return e.writeTree(ctx, file, digest)
	}
	w = &Written{File: file, Size: file.Layout.Size}
	var out store.Output
	if file.Path == storage.Standard {
		out = store.NewPipeOutput(ctx, e.Output.Writer)
	} else {
		if err := e.Create(w, e.Stores.Of(file.Path), digest); err != nil {
			return w, err
		}
		out = w.Data
	}
	if file.HasSidecar {
		file.Filler.Fingerprint = new(uint32)
	}

	if w.Size < 0 {
		counter := &counted{Output: out}
		err = file.Layout.Write(ctx, counter, file.Filler)
		w.Size = counter.bytes.Load()
	} else {
		err = file.Layout.Write(ctx, out, file.Filler)
	}
	if err != nil || !file.HasSidecar {
		return w, err
	}

	writeSidecar := func() error {
		return e.WriteSidecar(ctx, w, digest, e.Stores.Of(file.Path), *file.Filler.Fingerprint, file.Filler)
	}
	err = writeSidecar()
	if errors.Is(err, sidecar.ErrTaken) { // by the codes of a run that overlapped with this one
		file.Sidecar = sidecar.Long(file.Target)
		err = writeSidecar()
	}
	return w, err
}

// writeLater is Write for a file that has put off its layout. It keeps nothing of that layout.
func (e *Executor) writeLater(ctx context.Context, file *outputs.File, digest label.Digest) (*Written, error) {
	session := e.Engine.NewSession(e.Scratch)
	defer func() { _ = session.Close() }() // scratch space holds nothing that is still needed
	whole, err := file.LaidOut(ctx, session)
	if err != nil {
		return &Written{File: file}, err
	}
	w, err := e.Write(ctx, whole, digest)
	w.File = file
	return w, err
}

// smallTensor is the average size below which the writes of single tensors are worth joining.
const smallTensor = 256 << 10

// Create sets w.Data to a new hidden file in a store. Every run labels its files, since any may be resumed.
func (e *Executor) Create(w *Written, in store.Store, digest label.Digest) (err error) {
	if w.Data, err = in.Create(e.Lasting, w.Path, w.Layout.Size); err != nil {
		return err
	}
	w.Data.SetLabel(label.Label{Made: label.Made(digest, w.Path), Membership: w.Membership}.String())
	if sized, ok := w.Data.(store.Estimator); ok && w.Layout.Size < 0 {
		sized.Expect(w.GuessSize())
	}
	if joiner, ok := w.Data.(store.Joiner); ok && w.Layout.Size < smallTensor*int64(len(w.Header.Tensors)) {
		joiner.JoinWrites()
	}
	return store.DefaultAccess(w.Data, w.AccessOf)
}

// WriteSidecar writes the parameters of a file whose codes have a fingerprint.
func (e *Executor) WriteSidecar(ctx context.Context, w *Written, digest label.Digest, in store.Store, fingerprint uint32, data format.Filler) error {
	layout, err := sidecar.Plan(w.Sidecar, w.Header.Tensors[0], fingerprint)
	if err != nil {
		return err
	}
	// Where the sidecar waits to be published depends on what it replaces, so that must not change from here on.
	if err := e.Lock(ctx); err != nil {
		return err
	}
	if w.parameters, err = sidecar.Create(e.Lasting, in, w.Sidecar, layout.Size); err != nil {
		return err
	}
	w.parameters.SetLabel(label.Label{Made: label.Made(digest, w.Sidecar.Path())}.String())
	if err := e.shareDefaultAccess(ctx, w); err != nil {
		return err
	}
	w.Size += layout.Size
	return layout.Write(ctx, w.parameters, data)
}

// shareDefaultAccess gives the sidecar of new codes the mode and group that those took from another file.
func (e *Executor) shareDefaultAccess(ctx context.Context, w *Written) error {
	if w.AccessOf == "" {
		return nil
	}
	codes, err := e.Stores.Existing(ctx, w.Path)
	if err != nil || codes.Found {
		return err
	}
	return store.InheritAccess(w.parameters.Pending, w.AccessOf)
}

// counted counts the bytes of an output whose size is not known beforehand.
type counted struct {
	store.Output
	bytes atomic.Int64
}

func (c *counted) Write(p []byte) (int, error) {
	n, err := c.Output.Write(p)
	c.bytes.Add(int64(n))
	return n, err
}

func (c *counted) WriteAt(p []byte, offset int64) (int, error) {
	n, err := c.Output.WriteAt(p, offset)
	c.bytes.Add(int64(n))
	return n, err
}

package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/io/safetensors"
	"github.com/tproc/tproc/io/sidecar"
	"github.com/tproc/tproc/tensor"
)

// output is one planned file.
type output struct {
	path   string
	format *format.Format
	file   *format.File
	layout *format.Layout
	filler *filler
	// withSidecar is set if the parameters of the lone tensor go into a file of their own.
	withSidecar bool
	sidecar     sidecar.Name
	// target is, for a lone tensor, the file that path leads to. The sidecar lies beside it.
	target string
	ownership
	// later, if set, lays the file out when it is needed. Until then only path and format are set.
	later func(ctx context.Context, session *engine.Session) (*output, error)
}

// ownership says what an output may replace, and what later runs learn from it.
type ownership struct {
	// nameIsChosen is set if tproc, and not the user, chose the file's name.
	nameIsChosen bool
	membership
	// accessOf, if set, names the file whose mode and group the output gets if it replaces none.
	accessOf string
}

// paths lists the files that the output makes.
func (o *output) paths() []string {
	if o.withSidecar {
		return []string{o.path, o.sidecar.Path()}
	}
	return []string{o.path}
}

// piece is what goes into one output file.
type piece struct {
	tensors []*lazy.Tensor
	rows    *tensor.Range // of the table, if there is one
	partial bool          // other pieces hold other rows of the same tensors
}

// planOutputs lays out the files of a unit whose stages have run.
func (r *run) planOutputs(ctx context.Context, w *work, session *engine.Session) ([]*output, error) {
	d, input := &r.destination, w.parts[0].format
	f, err := r.formatFor(input)
	if err != nil {
		return nil, err
	}
	if d.isFolder && r.Input.Join != "" {
		return nil, invalidf("a join makes one file, and the output %s is a folder; name the file", d.path)
	}
	switch m := w.parts[0].model; {
	case m == nil:
		if slices.ContainsFunc(w.Tensors, func(t *lazy.Tensor) bool { return t.Checkpoint() != nil && t.Checkpoint().New }) {
			r.notice("these files have no config that tells a loader of the scheme; for a model that loads, read the model's folder and write to a folder")
		}
	case r.writesModelFolder():
		return r.planModel(ctx, w, session)
	case f == &gguf.Format:
		return nil, invalidIn(w.name(), errModelToGGUF)
	case m.config != nil:
		r.notice("only the model's tensors are written; for a model that loads, write safetensors to a folder, whose path ends in /")
	}
	if err := r.settleTable(w, f); err != nil {
		return nil, err
	}
	for _, t := range w.Tensors {
		if err := settleParameters(ctx, t, f, session); err != nil {
			return nil, err
		}
	}

	if w.saved != nil {
		return r.planDataset(w, session)
	}
	groups := [][]*lazy.Tensor{w.Tensors}
	if d.has("name") && len(w.Tensors) == 0 && holdsTables(f) {
		return nil, &Error{File: w.name(), Err: errors.New("no column is a tensor, so {name} stands for nothing")}
	} else if d.has("name") {
		groups = slices.Collect(slices.Chunk(w.Tensors, 1))
	}
	var outputs []*output
	for number, tensors := range groups {
		n := naming{input: w.origin(), index: w.index}
		if d.has("name") {
			if n.tensor = tensors[0].Name; r.units == 1 {
				n.index = number
			}
		}
		describe := func(p piece) (*output, error) { return r.planOutput(w, session, p, d.pathFor(n, f, f == input), f) }
		pieces, err := r.split(w, piece{tensors: tensors, rows: w.Rows}, f, describe)
		if err == nil {
			err = r.holdPieces(w, len(outputs), pieces)
		}
		if err != nil {
			return nil, err
		}
		for i, p := range pieces {
			if r.Output.Split != (Split{}) {
				n.index, n.piece, n.count = i, i, len(pieces)
			}
			o, err := describe(p)
			if err == nil && o.withSidecar {
				o.sidecar, err = sidecar.Choose(ctx, r.storeOf(o.path), o.target, w.parts[0].longSidecar && f == input)
			}
			if _, foreign := errors.AsType[*sidecar.ForeignError](err); foreign {
				return nil, &Error{Invalid: true, Err: err}
			}
			if err != nil {
				return nil, err
			}
			o.nameIsChosen = n.count > 0 && !d.has("index")
			if i > 0 {
				o.accessOf = outputs[len(outputs)-i].path // the first piece
			}
			outputs = append(outputs, o)
		}
		if n.count > 0 && !r.piecesMayChange(w, f) {
			w.folderChecks = append(w.folderChecks, func(ctx context.Context) error { return r.checkSplit(ctx, w, n, f) })
		} else if n.count == 0 && d.isFolder {
			w.folderChecks = append(w.folderChecks, func(ctx context.Context) error { return r.checkUnsplit(ctx, w, d.pathFor(n, f, f == input)) })
		}
	}
	return outputs, nil
}

// settleParameters gives a tensor the parameters that are to be stored.
func settleParameters(ctx context.Context, t *lazy.Tensor, f *format.Format, session *engine.Session) error {
	if f == &safetensors.Format && t.Checkpoint() != nil {
		return nil
	}
	if t.DecodeOnly() {
		return &Error{Tensor: t.Name, Invalid: true, Err: fmt.Errorf("%s cannot hold %s blocks; dequantize first, or write safetensors", f.Name, t.Quant.Scheme)}
	}
	if t.Quant == nil && t.Type().Packable() {
		// A scale of 1 brings the record that tells packed codes from plain bytes.
		one := engine.FromBytes(tensor.Float32, t.Shape().Grid(t.Shape()), tensor.AsBytes([]float32{1}))
		t.Quant = &lazy.Quant{Block: t.Shape(), Scale: one, Packed: true, Given: true}
	}
	if t.Quant == nil || t.Quant.ZeroPoint == nil || f.SingleTensor {
		return nil
	}
	zero, err := session.AllZero(ctx, t.Quant.ZeroPoint)
	if zero {
		q := *t.Quant
		q.ZeroPoint, t.Quant = nil, &q
	}
	return err
}

func (r *run) planOutput(w *work, session *engine.Session, p piece, path string, f *format.Format) (*output, error) {
	o := &output{path: path, format: f, file: new(w.header), filler: newFiller(r, w, session, p.partial)}
	if p.rows != nil {
		o.file.Table = new(*w.header.Table)
		o.file.Table.Rows = *p.rows
	}
	for _, t := range p.tensors {
		if f == &safetensors.Format && t.Checkpoint() != nil {
			o.file.Tensors = append(o.file.Tensors, o.filler.addParts(t)...)
		} else {
			o.file.Tensors = append(o.file.Tensors, o.filler.add(t))
		}
	}
	options := format.WriteOptions{Extension: extensionOf(path), Compression: r.Output.Compression, Scratch: r.scratch, Memory: r.writeMemory}
	var err error
	if o.layout, err = f.Plan(o.file, options); err != nil {
		_, unreadable := errors.AsType[*fs.PathError](err) // a table's other columns are measured here
		return nil, &Error{File: w.name(), Invalid: !unreadable, Err: err}
	}
	if f.SingleTensor {
		o.target = r.targetOf(path)
	}
	if !f.SingleTensor || p.tensors[0].Quant == nil {
		return o, nil
	}
	if o.withSidecar = !r.destination.isStream; !o.withSidecar && !p.tensors[0].Quant.Given && path != os.DevNull {
		return nil, invalidIn(w.name(), fmt.Errorf(
			"%s has no room for the scales, and nothing can lie beside %s; set the output's format to safetensors, npz or arrow-stream",
			f.Name, cmp.Or(strings.TrimPrefix(path, standardStream), "standard output")))
	}
	return o, nil
}

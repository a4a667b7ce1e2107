package pipeline

import (
	"cmp"
	"context"
	"errors"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/store/s3"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// work is a source's tensors on their way through the stages. It serves one engine session.
type work struct {
	*source
	stages.File
	header format.File // metadata and table, without tensors
	// packed finds the stored bytes of codes that no stage touched, which need not be unpacked to be written.
	packed map[engine.Array]engine.Array
	folderRules
	// outline is set if the tensors are mere outlines, made from those in stored. See run.outlines.
	outline bool
	stored  []*format.Tensor
	// choices says what each stage took.
	choices []*stages.Choice
	// surveying is set while the outputs are laid out without a look at the data.
	surveying bool
}

// load gives the tensors of a source, before any stage.
func (r *run) load(s *source) (*work, error) {
	parts := s.parts
	if s.join == Concat {
		parts = withRows(parts)
	}
	first := parts[0]
	w := &work{source: s, header: *first.file, outline: r.outlines(s)}
	w.header.Tensors, w.header.Close = nil, nil
	out := r.formatWritten(first.format)
	if table := w.header.Table; table != nil {
		w.CopiesStructs = holdsTables(out)
		for _, rider := range table.OtherColumns {
			w.OtherColumns = append(w.OtherColumns, stages.OtherColumn{Name: rider.Name, ReadAs: rider.Name})
		}
	}
	var err error
	if w.Tensors, err = r.loadPart(w, first); err != nil {
		return nil, err
	}
	if s.join != "" {
		if err := r.joinParts(w, parts); err != nil {
			return nil, err
		}
	} else {
		w.Sidecar = first.sidecar
	}
	if table := w.header.Table; table != nil {
		w.Rows = new(table.Rows)
	}
	w.BlockTypes, w.Notice = w.chooseBlockTypes, r.notice
	if out == &gguf.Format && gguf.IsModel(&w.header) {
		w.KeepsType = func(t *stages.Tensor) bool {
			return gguf.KeepsType(&format.Tensor{Name: t.Name, Type: t.Type(), Shape: t.Shape()})
		}
	}
	return w, nil
}

func (r *run) loadPart(w *work, p part) ([]*stages.Tensor, error) {
	var tensors []*stages.Tensor
	for _, stored := range p.file.Tensors {
		name := stored.Name
		switch {
		case name != "":
		case r.Input.Join != "" || p.path == standardStream || p.piped:
			name = "data"
		default:
			name = cmp.Or(stemOf(p.path), "data")
		}
		// A table's reader has picked its columns, and findUnits the files of one tensor that are joined.
		picked := stored.Column != nil || stored.Name == "" && r.needsTensors && w.join != "" && isLoneFile(p.path)
		if picked || r.taken.Match(name) || r.taken.Empty() {
			t := w.tensorOf(stored, s3.IsURL(p.path))
			if t.Name = name; w.outline {
				t.Outline()
				w.stored = append(w.stored, stored)
			}
			tensors = append(tensors, t)
		}
	}
	if err := r.reinterpret(w, tensors); err != nil {
		return nil, invalidIn(displayed(p.path), err)
	}
	return tensors, nil
}

// arrayOf gives stored elements. Those of a block type are its blocks.
func arrayOf(t *format.Tensor, remote bool) engine.Array {
	shape := t.Shape
	if values := int64(t.Type.BlockValues()); values > 1 {
		if last := len(shape) - 1; last >= 0 && shape[last]%values == 0 {
			shape = append(shape[:last:last], shape[last]/values)
		} else {
			shape = tensor.Shape{shape.Count() / values}
		}
	}
	return engine.Stored(t.Type, shape, t.Data, remote)
}

func (w *work) tensorOf(stored *format.Tensor, remote bool) *stages.Tensor {
	if c := stored.Column; c != nil && c.Irregular != "" {
		return stages.NewIrregular(*c, stored.Type, stored.Shape)
	}
	origin := hf.OriginOf(stored.Native)
	if origin.Parts != nil {
		return checkpointTensor(stored, origin.Parts, remote)
	}
	t := &stages.Tensor{Data: arrayOf(stored, remote), Native: stored.Native, Sealed: origin.Sealed, Column: stored.Column}
	if stored.Type.BlockValues() > 1 {
		t.BlockedShape = stored.Shape
	}
	q := stored.Quant
	if q == nil {
		return t
	}
	if q.Packed {
		w.unpack(t, q.Code, q.Shape)
	} else {
		t.Data = engine.Retype(t.Data, q.Code)
	}
	t.Quant = &stages.Quant{Block: clampBlock(q), Scale: arrayOf(q.Scale, remote), Packed: q.Packed, SpansRows: q.SpansRows, Listed: q.Listed}
	if q.ZeroPoint != nil {
		t.Quant.ZeroPoint = arrayOf(q.ZeroPoint, remote)
	}
	return t
}

func (w *work) unpack(t *stages.Tensor, code tensor.Type, shape tensor.Shape) {
	packed := engine.Retype(t.Data, tensor.Uint8)
	t.Data = stages.UnpackNibbles(packed, code, shape, 0)
	if len(shape) > 0 {
		if w.packed == nil {
			w.packed = map[engine.Array]engine.Array{}
		}
		w.packed[t.Data] = packed
	}
}

func (w *work) chooseBlockTypes(scheme stages.Scheme) (map[string]tensor.Type, error) {
	file := w.header
	for _, t := range w.Tensors {
		file.Tensors = append(file.Tensors, &format.Tensor{Name: t.Name, Type: t.Type(), Shape: t.Shape(), Native: t.Native})
	}
	recipe, err := gguf.Quantize(&file, string(scheme))
	if err == nil {
		w.header.Native = recipe.Native
	}
	return recipe.Types, err
}

// transform runs the stages. It shows each tensor that a stage changes to changed, which may be nil.
func (r *run) transform(ctx context.Context, w *work, changed func(stage string, t *stages.Tensor)) error {
	locate := func(stage stages.Stage, name string, err error) error {
		return &Error{File: w.name(), Tensor: w.shown(name), Stage: stage.Name(), Err: err}
	}
	step := stages.Step{File: &w.File, Locate: locate, Load: func(path string) (engine.Array, error) {
		p, err := r.openParameter(ctx, w.source, path)
		if err != nil {
			return nil, err
		}
		return w.tensorOf(p.file.Tensors[0], s3.IsURL(path)).Values()
	}}
	for _, stage := range r.stages {
		choice, err := stage.Run(step, func(t *stages.Tensor) {
			if w.outline {
				t.Outline()
			}
			if changed != nil {
				changed(stage.Name(), t)
			}
		})
		if located, ok := errors.AsType[*Error](err); ok {
			// A parameter file that cannot be read, or a null in a column, is no fault of the pipeline's.
			inner, nested := errors.AsType[*Error](located.Err)
			_, irregular := errors.AsType[*stages.IrregularError](located.Err)
			located.Origin, located.Invalid = stage.Selection().Origin, !irregular && (!nested || inner.Invalid)
		}
		if err != nil {
			return err
		}
		w.choices = append(w.choices, choice)
	}
	return nil
}

// shown is a tensor's name for an error: none, if the file has no names.
func (w *work) shown(name string) string {
	if w.parts[0].format.SingleTensor {
		return ""
	}
	return name
}

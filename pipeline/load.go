package pipeline

import (
	"cmp"
	"context"
	"errors"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/store/s3"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/stages"
)

// work is a source's tensors on their way through the stages. It serves one engine session.
type work struct {
	*source
	lazy.File
	header format.File // metadata and table, without tensors
	folderRules
	// outline is set if the tensors are mere outlines, made from those in stored. See run.outlines.
	outline bool
	stored  []*format.Tensor
	// choices says what each stage took.
	choices []*runner.Choice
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
			w.OtherColumns = append(w.OtherColumns, lazy.OtherColumn{Name: rider.Name, ReadAs: rider.Name})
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
	w.Header = &w.header
	w.OutputFormat = out
	w.Notice = r.notice
	return w, nil
}

func (r *run) loadPart(w *work, p part) ([]*lazy.Tensor, error) {
	var tensors []*lazy.Tensor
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
			t := hf.Load(stored, s3.IsURL(p.path))
			if t.Name = name; w.outline {
				t.DropData()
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

// transform runs the stages. It shows each tensor that a stage changes to changed, which may be nil.
func (r *run) transform(ctx context.Context, w *work, changed func(stage string, t *lazy.Tensor)) error {
	locate := func(stage, name string, err error) error {
		return &Error{File: w.name(), Tensor: w.shown(name), Stage: stage, Err: err}
	}
	step := runner.Step{File: &w.File, Locate: locate, Open: func(path string, oneTensor bool) (runner.Input, error) {
		p, err := r.openParameter(ctx, w.source, path)
		if err != nil {
			return runner.Input{}, err
		}
		if count := len(p.file.Tensors); oneTensor && count != 1 {
			return runner.Input{}, invalidf("%s holds %d tensors, and a parameter is one", path, count)
		}
		return runner.Input{Tensors: p.file.Tensors, Remote: s3.IsURL(path)}, nil
	}}
	for _, stage := range r.stages {
		choice, err := stage.Run(step, func(t *lazy.Tensor) {
			if w.outline {
				t.DropData()
			}
			if changed != nil {
				changed(stage.Name(), t)
			}
		})
		if located, ok := errors.AsType[*Error](err); ok {
			// A parameter file that cannot be read, or a null in a column, is no fault of the pipeline's.
			inner, nested := errors.AsType[*Error](located.Err)
			_, irregular := errors.AsType[*stages.IrregularError](located.Err)
			located.Origin, located.Invalid = stage.Origin(), !irregular && (!nested || inner.Invalid)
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

package inputs

import (
	"cmp"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/formats"
)

// Dataset is the tensors of a Source as lazy arrays, which the stages then change. It serves one engine session.
type Dataset struct {
	*Source
	lazy.File
	rowReader *lazy.RowReader
	// Decisions are what the stages decided on seeing all the tensors. An excerpt shares them.
	Decisions runner.Decisions

	loadedTensors int            // how many there were before any stage
	wanted        []*lazy.Tensor // the placeholders that an excerpt stands for
}

// Load gives the tensors of a source, before any stage. It joins the source's files if there are several.
func (o *Opener) Load(s *Source) (*Dataset, error) {
	files := s.Files
	if s.Join == job.Concat {
		files = withRows(files)
	}
	first := files[0]
	d := &Dataset{Source: s, Decisions: runner.Decisions{}}
	d.Header = new(*first.File)
	d.Header.Tensors = nil
	d.Header.Close = nil
	d.OutputFormat = o.OutputFormat(first.Format)
	d.Notice = o.Report.Notice
	d.File.KeepsPlain = s.KeepsPlain
	if table := d.Header.Table; table != nil {
		d.CopiesStructs = o.writesTables(first.Format)
		for _, column := range table.OtherColumns {
			d.OtherColumns = append(d.OtherColumns, lazy.OtherColumn{Name: column.Name, ReadAs: column.Name})
		}
	}

	var err error
	if d.Tensors, err = o.loadFile(d, first); err != nil {
		return nil, err
	}
	d.loadedTensors = len(d.Tensors)
	if s.Join == "" {
		d.Sidecar = first.MissingSidecar
	} else if err := o.join(d, files); err != nil {
		return nil, err
	}
	if table := d.Header.Table; table != nil {
		d.Rows = new(table.Rows)
	}
	return d, nil
}

func (o *Opener) loadFile(d *Dataset, file File) ([]*lazy.Tensor, error) {
	var tensors []*lazy.Tensor
	for i, stored := range file.Tensors {
		name := cmp.Or(stored.Name, o.defaultName(file))
		// A table's reader has picked its columns already, and Find has picked the single-tensor files of a join.
		isWholeFile := stored.Name == "" && (file.Format.IsTree() || formats.IsSingleTensor(file.Path) && file.Format.SingleTensor)
		picked := stored.Column != nil || isWholeFile && !o.ReadOnly && d.Join != ""
		picked = picked || stored.Coordinate // its reader has picked it too
		if !picked && !o.reads(name) {
			continue
		}
		t := hf.Load(stored, storage.IsRemote(file.Path))
		t.Name = name
		if t.Irregular() != nil {
			t.OpenLists(o.rowReaderOf(d), stored.Column, storage.IsRemote(file.Path))
		}
		if d.HoldsPlaceholders() {
			t.DropData()
			t.Sources = file.Tensors[i : i+1 : i+1]
		}
		tensors = append(tensors, t)
	}
	if err := o.reinterpret(d, tensors); err != nil {
		return nil, errs.InvalidIn(storage.Display(file.Path), err)
	}
	return tensors, nil
}

func (o *Opener) rowReaderOf(d *Dataset) *lazy.RowReader {
	if d.rowReader == nil {
		d.rowReader = &lazy.RowReader{Context: d.ctx, Session: o.KeptFor(d.Source).NewSession()}
	}
	return d.rowReader
}

// defaultName is for a tensor that has no name in its file.
func (o *Opener) defaultName(file File) string {
	if o.Input.Join != "" || file.Path == storage.Standard || file.piped {
		return "data"
	}
	return cmp.Or(storage.Stem(file.Path), "data")
}

// NameForError returns a tensor's name, or "" if the name is not in the file and so would only confuse.
func (s *Source) NameForError(tensor string) string {
	if s.IsNameless() {
		return ""
	}
	return tensor
}

// IsNameless reports whether the input's first file holds one tensor, and no name for it.
func (s *Source) IsNameless() bool { return s.Files[0].isNameless() }

func (f File) isNameless() bool {
	return f.Format.SingleTensor || f.Format.IsTree() && len(f.Tensors) == 1 && f.Tensors[0].Name == ""
}

package modelfolder

import (
	"context"
	"errors"
	"slices"

	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/io/safetensors"
)

// writesFolder reports whether a model that is read comes out as a model folder.
func writesFolder(o *inputs.Opener) bool {
	d := o.Destination
	return d != nil && d.IsFolder && !d.Has(destination.Name) && o.Input.Join == "" && (d.Format == nil || d.Format == &safetensors.Format)
}

var errToGGUF = errors.New("tproc does not make a GGUF model from a Hugging Face folder; " +
	"make one with llama.cpp's convert_hf_to_gguf.py, which tproc can then quantize")

// Write is the set's outputs.SetWriter. It also tells the user of outputs that look like a model and will not load as one.
func Write(ctx context.Context, a *outputs.Arranger, g *outputs.Group, f *format.Format) (bool, error) {
	hasNewScheme := func(t *lazy.Tensor) bool {
		layout := t.Checkpoint()
		return layout != nil && layout.New
	}
	switch m, isModel := g.Set.(*model); {
	case !isModel:
		if slices.ContainsFunc(g.Tensors, hasNewScheme) {
			a.Report.Notice("these files have no config that tells a loader of the scheme; " +
				"for a model that loads, read the model's folder and write to a folder")
		}
	case writesFolder(a.Opener):
		w := &writer{Arranger: a, group: g, model: m}
		return true, w.arrange(ctx)
	case f == &gguf.Format:
		return false, errs.InvalidIn(g.Name(), errToGGUF)
	case m.config != nil:
		a.Report.Notice("only the model's tensors are written; for a model that loads, write safetensors to a folder, whose path ends in /")
	}
	return false, nil
}

// writer lays out the folder of one model.
type writer struct {
	*outputs.Arranger
	group  *outputs.Group
	model  *model
	folder string // of the output, with a final slash
}

// weightsFile is an output that holds the tensors [from, to) of the model.
type weightsFile struct {
	name     string
	from, to int
}

// arrange adds the files in the order in which they are published. Those without which the model does not load come last.
func (w *writer) arrange(ctx context.Context) error {
	g := w.group
	w.folder = w.outputFolder()
	if w.Stores.Canonical(w.folder) == w.Stores.Canonical(w.model.folder) {
		return errs.Invalidf("the output %s is also the input, and an input is never changed; write elsewhere", w.folder)
	}
	config, err := hf.UpdateConfig(w.model.config, g.Source.Files[0].Tensors, g.Tensors, w.Report.Notice)
	if err != nil {
		return errs.InvalidIn(g.Name(), err)
	}
	markers, err := w.model.markers.Update(g.Source.Files[0].Tensors, g.Tensors, &safetensors.Format)
	if err != nil {
		return errs.InvalidIn(g.Name(), err)
	}
	weights, err := w.cutWeights()
	if err != nil {
		return errs.InvalidIn(g.Name(), err)
	}

	for _, file := range w.model.small {
		if text, isFalse := markers[file.name]; isFalse {
			if text != nil {
				g.Files = append(g.Files, w.NewTextFile(g, w.folder+file.name, text))
			}
			continue
		}
		var content format.Pieces
		content.AddRange(file, 0, file.Entry().Size)
		g.Files = append(g.Files, w.NewPlainFile(g, w.folder+file.name, &content))
	}
	if config != nil {
		g.Files = append(g.Files, w.NewTextFile(g, w.folder+hf.ConfigName, config.Text()))
	}
	mostAtOnce := 0
	for _, file := range weights {
		mostAtOnce = max(mostAtOnce, file.to-file.from)
		layOut := func(ctx context.Context, session *engine.Session) (*outputs.File, error) {
			return w.layOut(ctx, session, file)
		}
		g.Files = append(g.Files, &outputs.File{Path: w.folder + file.name, Format: &safetensors.Format, Later: layOut})
	}
	if w.model.index != nil && !w.Splits() || len(weights) > 1 {
		path := w.folder + w.model.whole + hf.IndexSuffix
		layOut := func(context.Context, *engine.Session) (*outputs.File, error) {
			text, err := w.indexOf(weights)
			return w.NewTextFile(g, path, text), err
		}
		g.Files = append(g.Files, &outputs.File{Path: path, Format: &outputs.PlainFormat, Later: layOut})
	}

	if g.Placeholders {
		err = afford(w.Opener, len(g.Tensors), mostAtOnce)
	} else {
		err = w.layOutAll(ctx)
	}
	if err != nil {
		return err
	}
	return w.claimFolder(ctx)
}

// outputFolder is the job's folder, or a folder in it if the job has several inputs.
func (w *writer) outputFolder() string {
	path := w.Destination.PathFor(destination.Naming{Below: w.group.Matches[0].Below, Index: w.group.Index}, &safetensors.Format, true)
	if w.Inputs > 1 && !w.Destination.IsTemplate() {
		return storage.Folder(path) + storage.Stem(path) + "/"
	}
	return storage.Folder(path)
}

func (w *writer) layOutAll(ctx context.Context) error {
	g := w.group
	err := afford(w.Opener, len(g.Tensors), len(g.Tensors))
	for i := 0; err == nil && i < len(g.Files); i++ {
		g.Files[i], err = g.Files[i].LaidOut(ctx, g.Session)
	}
	return err
}

// layOut lays out one weights file. If the model's tensors are placeholders, it first runs the stages on the real ones.
func (w *writer) layOut(ctx context.Context, session *engine.Session, file weightsFile) (_ *outputs.File, err error) {
	whole := w.group.Dataset
	tensors := whole.Tensors[file.from:file.to]
	excerpt := &inputs.Dataset{Source: whole.Source, File: whole.Excerpt()}
	if whole.Placeholders {
		if excerpt, err = w.LoadExcerpt(whole, file.from, file.to); err != nil {
			return nil, err
		}
		if _, err := w.Chain.Run(ctx, w.Opener, excerpt, nil); err != nil {
			return nil, err
		}
		tensors = excerpt.Tensors
	}
	metadata := w.model.metadata[hf.OriginOf(whole.Tensors[file.from].Native).File]
	metadata = hf.UpdateMetadata(metadata, whole.Files[0].Tensors, whole.Tensors, &safetensors.Format)
	excerpt.Header = &format.File{Metadata: metadata}
	g := &outputs.Group{Dataset: excerpt, Session: session}
	return w.NewFile(g, outputs.Piece{Tensors: tensors}, w.folder+file.name, &safetensors.Format)
}

// cutWeights leaves each tensor in the file that it came from, or cuts new files by the job's Output.Split.
func (w *writer) cutWeights() (files []weightsFile, err error) {
	tensors := w.group.Tensors
	switch split := w.Output.Split; {
	case len(tensors) == 0:
		return nil, errors.New("the model would have no tensors")
	case split.Rows > 0:
		return nil, errors.New("split: a model is cut between tensors, not rows; give a size, such as 5GB")
	case split.Bytes > 0:
		pieces := outputs.SplitTensors(tensors, split.Bytes)
		from := 0
		for i, p := range pieces {
			files = append(files, weightsFile{hf.WeightsFileName(w.model.whole, i, len(pieces)), from, from + len(p.Tensors)})
			from += len(p.Tensors)
		}
		return files, nil
	}
	for i, t := range tensors {
		if name := w.model.weights[hf.OriginOf(t.Native).File]; i == 0 || name != files[len(files)-1].name {
			files = append(files, weightsFile{name: name, from: i})
		}
		files[len(files)-1].to = i + 1
	}
	return files, nil
}

// indexOf returns the text of the index of the new weights files.
func (w *writer) indexOf(files []weightsFile) ([]byte, error) {
	entries := make([]hf.Entry, 0, len(w.group.Tensors))
	size := int64(0)
	for _, file := range files {
		for _, t := range w.group.Tensors[file.from:file.to] {
			arrays := t.StoredArrays()
			if arrays == nil {
				arrays = []lazy.StoredArray{{Data: t.Data}}
			}
			for _, array := range arrays {
				entries = append(entries, hf.Entry{Tensor: hf.StoredName(t.Name, array.Suffix), File: file.name})
				size += engine.Bytes(array.Data)
			}
		}
	}
	text, err := w.model.index.Rewrite(entries, size)
	if err != nil {
		return nil, errs.InvalidIn(w.group.Name(), err)
	}
	return text, nil
}

package modelfolder

import (
	"context"
	"errors"
	"fmt"
	"sort"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/safetensors"
)

// setWriter lays out the files of one set of weights.
type setWriter struct {
	*outputs.Arranger
	*weights
	part   *inputs.Dataset // the set's tensors, after the stages
	output string          // the folder that its files are written to, with a final slash
}

// weightsFile is an output that holds the tensors [from, to) of the set.
type weightsFile struct {
	name     string
	from, to int
}

// hasTopConfig reports whether the set's config is the one at the top of the folder, whose keys the job may set.
func (w *setWriter) hasTopConfig() bool { return w.Folder == "" && w.config != nil }

// update returns the config that describes the set after the stages, or nil if it has none.
// It also puts the tensors in the form that this config needs.
func (w *setWriter) update() (*hf.Config, error) {
	switch {
	case len(w.part.Tensors) == 0 && !w.ReadsAll():
		return nil, errors.New("tensors or exclude leaves none of these weights, so the model would lack them; " +
			"to change only some tensors, use a stage's only instead; to read only some, name their file as the input")
	case len(w.part.Tensors) == 0:
		return nil, errors.New("the model would have no tensors")
	}
	config, before := hf.ModelOf(&w.part.File).AsAmended(w.config, w.part.Files[0].Tensors)
	change := hf.Change{Loader: w.Loader, Form: w.Form, Before: before, After: w.part.Tensors, Settings: w.Output.Config}
	if change.Settings != nil && !w.hasTopConfig() {
		change.Settings = hf.NoSettings
	}
	config, tensors, err := hf.Update(config, change)
	if err == nil {
		w.part.Tensors = tensors
	}
	return config, err
}

// outputsOf returns the weights files, and then any index. Each is laid out when it is needed.
func (w *setWriter) outputsOf(g *outputs.Group, files []weightsFile) (all []*outputs.File) {
	for _, file := range files {
		layOut := func(ctx context.Context, session *engine.Session) (*outputs.File, error) {
			return w.layOut(ctx, session, file)
		}
		all = append(all, &outputs.File{Path: w.output + file.name, Format: &safetensors.Format, Later: layOut})
	}
	keepsIndex := w.index != nil && !w.Splits() && (w.Form == hf.Safetensors || len(w.files) > 1)
	if keepsIndex || len(files) > 1 {
		path := w.output + w.IndexName()
		layOut := func(context.Context, *engine.Session) (*outputs.File, error) {
			text, err := w.indexOf(files)
			return w.NewTextFile(g, path, text), err
		}
		all = append(all, &outputs.File{Path: path, Format: &outputs.PlainFormat, Later: layOut})
	}
	w.part.Outputs = nil
	for _, file := range all {
		w.part.Outputs = append(w.part.Outputs, file.Path)
	}
	return all
}

// layOut lays out one weights file. If the model's tensors are placeholders, it first runs the stages on the real ones.
func (w *setWriter) layOut(ctx context.Context, session *engine.Session, file weightsFile) (_ *outputs.File, err error) {
	whole := w.part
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
	metadata := w.metadata[hf.OriginOf(whole.Tensors[file.from].Native).File]
	metadata = hf.UpdateMetadata(metadata, whole.Files[0].Tensors, whole.Tensors, &safetensors.Format)
	excerpt.Header = &format.File{Metadata: metadata}
	g := &outputs.Group{Dataset: excerpt, Session: session}
	return w.NewFile(g, outputs.Piece{Tensors: tensors}, w.output+file.name, &safetensors.Format)
}

// cut leaves each tensor in the file that it came from, or cuts new files by the job's Output.Split.
func (w *setWriter) cut() (files []weightsFile, err error) {
	tensors := w.part.Tensors
	switch split := w.Output.Split; {
	case split.Rows > 0 || split.Shares != "":
		return nil, errors.New("split: a model is cut between tensors, not rows; give a size, such as 5GB")
	case split.Bytes > 0:
		pieces := outputs.SplitTensors(tensors, split.Bytes)
		if len(pieces) > 1 && !w.Loader.ReadsShards && w.index == nil {
			return nil, unsplittableError(w.Loader, tensors)
		}
		from := 0
		for i, p := range pieces {
			files = append(files, weightsFile{hf.WeightsFileName(w.Whole, i, len(pieces)), from, from + len(p.Tensors)})
			from += len(p.Tensors)
		}
		return files, nil
	}
	for i, t := range tensors {
		if name := w.outputName(hf.OriginOf(t.Native).File); i == 0 || name != files[len(files)-1].name {
			files = append(files, weightsFile{name: name, from: i})
		}
		files[len(files)-1].to = i + 1
	}
	return files, nil
}

// outputName is what one of the weights files is called as safetensors.
func (w *weights) outputName(file int) string {
	if w.Form == hf.Safetensors {
		return w.files[file]
	}
	return hf.WeightsFileName(w.Whole, file, len(w.files))
}

func unsplittableError(loader *hf.Loader, tensors []*lazy.Tensor) error {
	const megabyte = 1_000_000
	enough := 1 + sort.Search(1<<30, func(i int) bool { return len(outputs.SplitTensors(tensors, int64(i+1)*megabyte)) == 1 })
	return fmt.Errorf("split: %s reads these weights from one file, and no shards; give a size of at least %dMB, or leave split out",
		loader.Name, enough)
}

// indexOf returns the text of the index of the new weights files.
func (w *setWriter) indexOf(files []weightsFile) ([]byte, error) {
	entries := make([]hf.Entry, 0, len(w.part.Tensors))
	size := int64(0)
	for _, file := range files {
		for _, t := range w.part.Tensors[file.from:file.to] {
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
	text, err := w.index.Rewrite(entries, size)
	if err != nil {
		return nil, errs.InvalidIn(w.part.Name(), err)
	}
	return text, nil
}

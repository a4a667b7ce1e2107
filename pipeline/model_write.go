package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/tproc/tproc/engine"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/model"
	"github.com/tproc/tproc/io/safetensors"
	"github.com/tproc/tproc/io/store"
	"github.com/tproc/tproc/stages"
)

// otherFile stands in for the format of a model's files that hold no tensors.
var otherFile = format.Format{Name: "file"}

func (r *run) otherOutput(w *work, session *engine.Session, path string, content *format.Pieces) *output {
	return &output{path: path, format: &otherFile, file: &format.File{}, layout: content.Layout(), filler: newFiller(r, w, session, false)}
}

var errModelToGGUF = errors.New("tproc does not make a GGUF model from a Hugging Face folder; " +
	"make one with llama.cpp's convert_hf_to_gguf.py, which tproc can then quantize")

// writesModelFolder reports whether a model that is read comes out as a model folder.
func (r *run) writesModelFolder() bool {
	d := &r.destination
	return d.isFolder && !d.has("name") && r.Input.Join == "" && (r.outputFormat == nil || r.outputFormat == &safetensors.Format)
}

// planModel lays out the files of a model folder, in the order in which they are to be published.
func (r *run) planModel(ctx context.Context, w *work, session *engine.Session) ([]*output, error) {
	m, d := w.parts[0].model, &r.destination
	folder := d.pathFor(naming{input: w.matches[0], index: w.index}, &safetensors.Format, true)
	if r.units > 1 && d.template == nil {
		folder = folderOf(folder) + stemOf(folder) + "/"
	}
	if folder = folderOf(folder); r.placeOf(folder) == r.placeOf(m.folder) {
		return nil, invalidf("the output %s is also the input, and an input is never changed; write elsewhere", folder)
	}
	config, err := r.updateConfig(w)
	if err != nil {
		return nil, invalidIn(w.name(), err)
	}
	shards, err := r.cutShards(w)
	if err != nil {
		return nil, invalidIn(w.name(), err)
	}

	var outputs []*output
	plain := func(name string, fill func(*format.Pieces)) *output {
		var content format.Pieces
		fill(&content)
		return r.otherOutput(w, session, folder+name, &content)
	}
	for _, file := range m.side {
		outputs = append(outputs, plain(file.name, func(p *format.Pieces) { p.AddRange(file, 0, file.Entry().Size) }))
	}
	if config != nil {
		outputs = append(outputs, plain(model.ConfigName, func(p *format.Pieces) { p.Add(config.Text()) }))
	}
	atOnce := 0
	for _, s := range shards {
		atOnce = max(atOnce, s.to-s.from)
		outputs = append(outputs, &output{path: folder + s.name, format: &safetensors.Format, later: func(ctx context.Context, session *engine.Session) (*output, error) {
			return r.planShard(ctx, w, session, folder+s.name, s.from, s.to)
		}})
	}
	if name := m.whole + model.IndexSuffix; m.index != nil && r.Output.Split == (Split{}) || len(shards) > 1 {
		outputs = append(outputs, &output{path: folder + name, format: &otherFile, later: func(context.Context, *engine.Session) (*output, error) {
			text, err := indexOf(w, shards)
			return plain(name, func(p *format.Pieces) { p.Add(text) }), err
		}})
	}
	if !w.outline {
		atOnce = len(w.Tensors)
	}
	err = r.affordModel(len(w.Tensors), atOnce)
	for i := 0; err == nil && !w.outline && i < len(outputs); i++ {
		outputs[i], err = outputs[i].laidOut(ctx, session)
	}
	if err != nil {
		return nil, err
	}
	if _, err := r.staleFiles(ctx, w, folder, nil); err != nil {
		return nil, err
	}
	w.commit = func(ctx context.Context, all []*written) ([]store.Step, error) {
		return r.modelSteps(ctx, w, folder, all)
	}
	return outputs, nil
}

// modelShard holds a model's tensors from and after from, and before to.
type modelShard struct {
	name     string
	from, to int
}

// cutShards leaves each tensor in the shard that it came from, or cuts new shards by Output.Split.
func (r *run) cutShards(w *work) (shards []modelShard, err error) {
	m := w.parts[0].model
	switch split := r.Output.Split; {
	case len(w.Tensors) == 0:
		return nil, errors.New("the model would have no tensors")
	case split.Rows > 0:
		return nil, errors.New("split: a model is cut between tensors, not rows; give a size, such as 5GB")
	case split.Bytes > 0:
		pieces, from := splitTensors(w.Tensors, split.Bytes), 0
		for i, p := range pieces {
			shards = append(shards, modelShard{model.ShardName(m.whole, i, len(pieces)), from, from + len(p.tensors)})
			from += len(p.tensors)
		}
		return shards, nil
	}
	for i, t := range w.Tensors {
		if name := m.shards[model.OriginOf(t.Native).Shard]; i == 0 || name != shards[len(shards)-1].name {
			shards = append(shards, modelShard{name: name, from: i})
		}
		shards[len(shards)-1].to = i + 1
	}
	return shards, nil
}

// indexOf gives the text of the index of a model's new shards.
func indexOf(w *work, shards []modelShard) ([]byte, error) {
	entries, size := make([]model.Entry, 0, len(w.Tensors)), int64(0)
	for _, s := range shards {
		for _, t := range w.Tensors[s.from:s.to] {
			parts := t.Parts()
			if parts == nil {
				parts = []stages.Part{{Data: t.Data}}
			}
			for _, part := range parts {
				entries, size = append(entries, model.Entry{Tensor: model.PartName(t.Name, part.Suffix), Shard: s.name}), size+engine.Bytes(part.Data)
			}
		}
	}
	text, err := w.parts[0].model.index.Rewrite(entries, size)
	if err != nil {
		return nil, invalidIn(w.name(), err)
	}
	return text, nil
}

// staleFiles lists an earlier model's files in a folder: those by which a loader finds it, and the numbered
// shards that are not replaced. It refuses if one of them is an input.
func (r *run) staleFiles(ctx context.Context, w *work, folder string, replaced map[string]bool) ([]string, error) {
	whole := w.parts[0].model.whole
	names, err := r.list(ctx, folder, "*.safetensors")
	if err != nil {
		return nil, inFile(folder, err)
	}
	inputs := map[string]string{}
	for _, in := range w.inputs {
		inputs[in.Entry().Identity] = in.Name()
	}
	// The index goes first: while both are there, loaders take the single file.
	stale := []string{folder + whole + model.IndexSuffix, folder + whole}
	for _, name := range names {
		if name != whole && model.WholeName(name) == whole && !replaced[folder+name] {
			stale = append(stale, folder+name)
		}
	}
	for _, path := range stale {
		if entry, err := r.statOutput(ctx, path); err == nil && entry.Identity != "" && inputs[entry.Identity] != "" {
			return nil, &Error{Invalid: true, Err: fmt.Errorf("%s is also the input %s, and an input is never changed; write elsewhere", path, inputs[entry.Identity])}
		}
	}
	return stale, nil
}

// modelSteps first makes a folder one that does not load, and last publishes the file by which loaders find the rest.
func (r *run) modelSteps(ctx context.Context, w *work, folder string, all []*written) ([]store.Step, error) {
	replaced := map[string]bool{}
	for _, each := range all {
		replaced[each.path] = true
	}
	stale, err := r.staleFiles(ctx, w, folder, replaced)
	return removeThenPublish(stale, all), err
}

package pipeline

import (
	"context"
	"errors"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/safetensors"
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
	config, err := hf.UpdateConfig(m.config, w.parts[0].file.Tensors, w.Tensors, r.notice)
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
		outputs = append(outputs, plain(hf.ConfigName, func(p *format.Pieces) { p.Add(config.Text()) }))
	}
	atOnce := 0
	for _, s := range shards {
		atOnce = max(atOnce, s.to-s.from)
		outputs = append(outputs, &output{path: folder + s.name, format: &safetensors.Format, later: func(ctx context.Context, session *engine.Session) (*output, error) {
			return r.planShard(ctx, w, session, folder+s.name, s.from, s.to)
		}})
	}
	if name := m.whole + hf.IndexSuffix; m.index != nil && r.Output.Split == (Split{}) || len(shards) > 1 {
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
	target, err := r.newModelFolder(ctx, folder, m.whole, outputs)
	if err != nil {
		return nil, err
	}
	w.findObsolete = func(ctx context.Context) ([]existingFile, error) { return r.obsoleteFiles(ctx, w, target) }
	w.removals = target.removals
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
			shards = append(shards, modelShard{hf.WeightsFileName(m.whole, i, len(pieces)), from, from + len(p.tensors)})
			from += len(p.tensors)
		}
		return shards, nil
	}
	for i, t := range w.Tensors {
		if name := m.shards[hf.OriginOf(t.Native).File]; i == 0 || name != shards[len(shards)-1].name {
			shards = append(shards, modelShard{name: name, from: i})
		}
		shards[len(shards)-1].to = i + 1
	}
	return shards, nil
}

// indexOf gives the text of the index of a model's new shards.
func indexOf(w *work, shards []modelShard) ([]byte, error) {
	entries, size := make([]hf.Entry, 0, len(w.Tensors)), int64(0)
	for _, s := range shards {
		for _, t := range w.Tensors[s.from:s.to] {
			parts := t.StoredArrays()
			if parts == nil {
				parts = []lazy.StoredArray{{Data: t.Data}}
			}
			for _, part := range parts {
				entries, size = append(entries, hf.Entry{Tensor: hf.StoredName(t.Name, part.Suffix), File: s.name}), size+engine.Bytes(part.Data)
			}
		}
	}
	text, err := w.parts[0].model.index.Rewrite(entries, size)
	if err != nil {
		return nil, invalidIn(w.name(), err)
	}
	return text, nil
}

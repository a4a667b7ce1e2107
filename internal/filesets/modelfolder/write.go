package modelfolder

import (
	"context"
	"errors"
	"slices"

	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/job"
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
	return d != nil && d.IsFolder && !d.Has(destination.Name) && !joinsTensors(o) && (d.Format == nil || d.Format == &safetensors.Format)
}

// joinsTensors reports whether the job makes larger tensors of those of its inputs, which are then no model's.
func joinsTensors(o *inputs.Opener) bool { return o.Input.Join != "" && o.Input.Join != job.Mean }

var errToGGUF = errors.New("tproc does not make a GGUF model from a Hugging Face folder; " +
	"make one with llama.cpp's convert_hf_to_gguf.py, which tproc can then quantize")

var errNoConfig = errors.New("config sets keys of the config.json at the top of a model's folder, and this output has none; " +
	"read such a folder and write to a folder, or leave config out")

// Write is the set's outputs.SetWriter. It also tells the user of outputs that look like a model and will not load as one.
func Write(ctx context.Context, a *outputs.Arranger, g *outputs.Group, f *format.Format) (bool, error) {
	if m, isFolder := g.Set.(*model); isFolder {
		w := &writer{Arranger: a, group: g, model: m}
		return true, w.arrange(ctx)
	}
	switch set, isModel := g.Set.(*weights); {
	case a.Output.Config != nil:
		return false, errs.InvalidIn(g.Name(), errNoConfig)
	case !isModel:
		if slices.ContainsFunc(g.Tensors, (*lazy.Tensor).HasNewLayout) {
			a.Report.Notice("these files have no config that tells a loader of the scheme; " +
				"for a model that loads, read the model's folder and write to a folder")
		}
	case f == &gguf.Format && set.Loader == hf.Transformers:
		return false, errs.InvalidIn(g.Name(), errToGGUF)
	case set.config != nil || set.Loader == hf.PEFT:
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

// arrange adds the files in the order in which they are published. Those without which the model does not load come last.
func (w *writer) arrange(ctx context.Context) error {
	g := w.group
	w.folder = w.outputFolder()
	isOutput := func(input *found) bool { return w.Stores.Canonical(w.folder) == w.Stores.Canonical(input.folder) }
	if isOutput(w.model.found) || slices.ContainsFunc(w.model.averaged, isOutput) {
		return errs.Invalidf("the output %s is also the input, and an input is never changed; write elsewhere", w.folder)
	}
	var sets []*setWriter
	for _, part := range g.Parts() {
		set := part.Set.(*weights)
		sets = append(sets, &setWriter{Arranger: w.Arranger, weights: set, part: part, output: w.folder + set.Folder})
	}
	if hf.SetsKeys(w.Output.Config) && !slices.ContainsFunc(sets, (*setWriter).hasTopConfig) {
		return errs.InvalidIn(g.Name(), errNoConfig)
	}
	if first := sets[0]; first.Form == hf.Distributed && first.config == nil {
		w.Report.Notice("the checkpoint has no config.json beside it, so its names are not checked, and transformers needs one to load the output")
	}
	if err := w.addCopies(sets); err != nil {
		return err
	}
	if err := w.addConfigs(sets); err != nil {
		return err
	}
	// A shard may have published the weights already. The model then loads as soon as its gates are there.
	g.Files = gatesLast(g.Files, func(file *outputs.File) string { return file.Path[len(w.folder):] })

	tensors, mostAtOnce := 0, 0
	for _, set := range sets {
		files, err := set.cut()
		if err != nil {
			return errs.InvalidIn(set.part.Name(), err)
		}
		g.Files = append(g.Files, set.outputsOf(g, files)...)
		tensors += len(set.part.Tensors)
		for _, file := range files {
			mostAtOnce = max(mostAtOnce, file.to-file.from)
		}
	}
	var err error
	if g.Placeholders {
		err = w.afford(tensors, mostAtOnce)
	} else {
		err = w.layOutAll(ctx, tensors)
	}
	if err != nil {
		return err
	}
	return w.claimFolder(ctx)
}

// addCopies adds the files that are copied. A marker that the stages have made false is amended, or left out.
func (w *writer) addCopies(sets []*setWriter) error {
	amended := map[string][]byte{}
	for _, set := range sets {
		markers, err := set.markers.Update(set.part.Files[0].Tensors, set.part.Tensors, &safetensors.Format)
		if err != nil {
			return errs.InvalidIn(set.part.Name(), err)
		}
		for name, text := range markers {
			amended[set.Folder+name] = text
		}
	}
	g := w.group
	for _, file := range w.withAdaptersFiles(sets) {
		switch text, isAmended := amended[file.name]; {
		case !isAmended:
			var content format.Pieces
			content.AddRange(file, 0, file.Entry().Size)
			g.Files = append(g.Files, w.NewPlainFile(g, w.folder+file.name, &content))
		case text != nil:
			g.Files = append(g.Files, w.NewTextFile(g, w.folder+file.name, text))
		}
	}
	return nil
}

// addConfigs adds the config of each folder that has one. Variants share theirs, and it describes the first of them.
func (w *writer) addConfigs(sets []*setWriter) error {
	byFolder := map[string]*hf.Config{}
	for _, set := range sets {
		config, err := set.update()
		if err == nil {
			err = w.checkNewTokenizer(set, config)
		}
		switch first := byFolder[set.output]; {
		case err != nil:
			return errs.InvalidIn(set.part.Name(), err)
		case config == nil:
		case first == nil:
			byFolder[set.output] = config
			w.group.Files = append(w.group.Files, w.NewTextFile(w.group, set.output+hf.ConfigName, config.Text()))
		case !hf.QuantizeAlike(first, config):
			return errs.InvalidIn(set.part.Name(), errors.New("these weights would be quantized otherwise than the others "+
				"that share their config.json; move the variants that you do not need out of the folder"))
		}
	}
	return nil
}

// outputFolder is the job's folder, or a folder in it if the job has several inputs.
func (w *writer) outputFolder() string {
	path := w.Destination.PathFor(destination.Naming{Below: w.group.Matches[0].Below, Index: w.group.Index}, &safetensors.Format, true)
	if w.Inputs > 1 && !w.Destination.IsTemplate() {
		return storage.Folder(path) + storage.Stem(path) + "/"
	}
	return storage.Folder(path)
}

// afford is the package's afford for the model, and for those that are averaged with it.
func (w *writer) afford(tensors, atOnce int) error {
	models := 1 + len(w.model.averaged)
	return afford(w.Opener, tensors*models, atOnce*models, w.model.held)
}

func (w *writer) layOutAll(ctx context.Context, tensors int) error {
	g := w.group
	err := w.afford(tensors, tensors)
	for i := 0; err == nil && i < len(g.Files); i++ {
		g.Files[i], err = g.Files[i].LaidOut(ctx, g.Session)
	}
	return err
}

package modelfolder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/safetensors"
	"github.com/tproc/tproc/io/torch"
)

// weights is one set of weights whose files are open.
type weights struct {
	hf.WeightSet
	path     string     // of the folder that holds them; empty, or with a final slash
	index    *hf.Index  // nil if there is none
	config   *hf.Config // nil if there is none, or if it says nothing about the weights
	markers  hf.MarkerFiles
	model    *hf.Model
	files    []string        // the names of the weights files
	metadata [][]format.Pair // by weights file
	closers  format.Closers
	held     int64 // see afford
}

// Kind implements inputs.OpenSet.
func (*weights) Kind() string { return "model weights" }

// open makes one file of all the weights files. Held counts the tensors of the model's other sets that are open already.
func (w *weights) open(ctx context.Context, o *inputs.Opener, s *inputs.Source, held int) (*format.File, error) {
	w.files = []string{w.File}
	if w.Index != "" {
		if err := w.readIndex(ctx, o, s, held); err != nil {
			return nil, errs.InFile(w.path+w.Index, err)
		}
	}
	if w.Loader.ReadsConfig {
		if err := w.readConfig(ctx, o, s); err != nil {
			return nil, err
		}
	}
	read := w.readFiles
	if w.Form == hf.Distributed {
		read = w.readDistributed
	}
	file, err := read(ctx, o, s)
	if err != nil {
		return nil, err
	}
	readBeside := func(name string) ([]byte, error) { return o.ReadJSON(ctx, s, w.path+name) }
	if w.markers, err = hf.ReadMarkerFiles(file, w.config, readBeside); err != nil {
		return nil, err
	}
	if err := hf.Recognize(file, w.config, false); err != nil {
		return nil, err
	}
	config := w.config
	if o.Stages.HasFolderScheme() && w.Folder == "" {
		// Earlier stages may give the layers the names of another architecture, and a scheme must know them by those.
		config = config.WithModelTypeOf(o.Output.Config)
	}
	w.model = hf.NewModel(config, file.Tensors)
	w.model.Folder = w.path
	w.model.IsComponent = w.Folder != ""
	file.Native = w.model
	if head := w.model.DropTiedHead(file); head != "" {
		o.Report.Notice(fmt.Sprintf("tensor %q is the embeddings under a second name, and is left out, as save_pretrained would", head))
	}
	// Loaders take quantized experts only as separate layers.
	if o.Stages.HasFolderScheme() {
		w.model.Unstack(file)
	}
	return file, nil
}

func (w *weights) readIndex(ctx context.Context, o *inputs.Opener, s *inputs.Source, held int) error {
	text, err := o.ReadJSON(ctx, s, w.path+w.Index)
	if err != nil {
		return err
	}
	if w.index, err = hf.ParseIndex(text); err != nil {
		return err
	}
	w.files = w.index.Files
	return afford(o, held+w.index.Tensors(), 0, 0)
}

func (w *weights) readConfig(ctx context.Context, o *inputs.Opener, s *inputs.Source) error {
	path := w.path + hf.ConfigName
	text, err := o.ReadJSON(ctx, s, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		w.config, err = hf.ParseConfig(text)
	}
	return errs.InFile(path, err)
}

func (w *weights) readFiles(ctx context.Context, o *inputs.Opener, s *inputs.Source) (*format.File, error) {
	files := make([]*format.File, len(w.files))
	w.metadata = make([][]format.Pair, len(w.files))
	options := o.ReaderResources()
	if w.Form == hf.Pickles {
		options.Take = o.ReadOptions().Take // to pass over tensors that cannot be read
	}
	err := parallel.ForEach(ctx, len(files), o.FilesAtOnce(), func(i int) error {
		path := w.path + w.files[i]
		in, err := o.OpenContent(ctx, s, path)
		if errors.Is(err, fs.ErrNotExist) && w.index != nil {
			return fmt.Errorf("the index names the shard %q, which is missing; download it again", w.files[i])
		}
		if err == nil {
			files[i], err = formatOf(w.WeightSet).Read(ctx, in, options)
		}
		if err == nil {
			w.metadata[i] = files[i].Metadata
		}
		return errs.InFile(path, err)
	})
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		o.TellOf(file)
		if file.Close != nil {
			w.closers.Add(closerFunc(file.Close))
		}
	}
	if w.index == nil {
		return files[0], nil
	}
	merged, err := w.index.Merge(files)
	if err == nil {
		merged.Close = w.closers.Close
	}
	return merged, err
}

// closerFunc makes an io.Closer of a format.File's Close.
type closerFunc func() error

func (f closerFunc) Close() error { return f() }

// formatOf gives the format of a set's weights files.
func formatOf(set hf.WeightSet) *format.Format {
	if set.Form == hf.Safetensors {
		return &safetensors.Format
	}
	return &torch.Format
}

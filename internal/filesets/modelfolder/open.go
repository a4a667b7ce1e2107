package modelfolder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/safetensors"
)

// model is a model folder whose files are open.
type model struct {
	folder   string     // empty, or with a final slash
	whole    string     // what the weights are called if they are one file
	index    *hf.Index  // nil if there is none
	config   *hf.Config // nil if there is none
	markers  hf.MarkerFiles
	weights  []string        // the names of the weights files
	metadata [][]format.Pair // by weights file
	small    []smallFile     // only if the output is a model folder too
}

// Kind implements inputs.OpenSet.
func (*model) Kind() string { return "model folder" }

// smallFile is a file that is copied as it is, such as the tokenizer's.
type smallFile struct {
	name string
	store.OpenInput
}

// Open implements inputs.WholeSet. It makes one file of all the model's weights files.
func (f *found) Open(ctx context.Context, o *inputs.Opener, s *inputs.Source) (file inputs.File, err error) {
	file = inputs.File{Path: f.origin.Path, Format: &safetensors.Format}
	if hf.IsPickle(f.entry) {
		return file, errPickle
	}
	if o.Input.Shape != nil || o.Input.Offset != 0 {
		return file, errs.Invalidf("shape and offset are for raw files, and this is a model")
	}

	entry := storage.Name(f.entry)
	m := &model{folder: storage.Folder(f.entry), whole: strings.TrimSuffix(entry, hf.IndexSuffix), weights: []string{entry}}
	if m.whole != entry {
		if err := m.readIndex(ctx, o, s, f.entry); err != nil {
			return file, errs.InFile(f.entry, err)
		}
	}
	if err := m.readConfig(ctx, o, s); err != nil {
		return file, err
	}
	if file.File, err = m.readWeights(ctx, o, s); err != nil {
		return file, err
	}
	readBeside := func(name string) ([]byte, error) { return o.ReadJSON(ctx, s, m.folder+name) }
	if m.markers, err = hf.ReadMarkerFiles(file.File, m.config, readBeside); err != nil {
		return file, err
	}
	if err := hf.Recognize(file.File, m.config, false); err != nil {
		return file, err
	}

	// The files of a join are opened side by side, and the first stands for all.
	if s.Matches[0].Set == f {
		s.Set = m
		s.CountsOwnMemory = true
	}
	if !writesFolder(o) {
		return file, afford(o, len(file.Tensors), len(file.Tensors))
	}
	// Shards need the layouts of all files at once.
	s.Placeholders = o.Input.Type.IsZero() && !o.InCluster() && !o.Stages.NeedWholeFile()
	return file, m.openSmallFiles(ctx, o, s, entry)
}

func (m *model) readIndex(ctx context.Context, o *inputs.Opener, s *inputs.Source, path string) error {
	text, err := o.ReadJSON(ctx, s, path)
	if err != nil {
		return err
	}
	if m.index, err = hf.ParseIndex(text); err != nil {
		return err
	}
	m.weights = m.index.Files
	return afford(o, m.index.Tensors(), 0)
}

func (m *model) readConfig(ctx context.Context, o *inputs.Opener, s *inputs.Source) error {
	path := m.folder + hf.ConfigName
	text, err := o.ReadJSON(ctx, s, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		m.config, err = hf.ParseConfig(text)
	}
	return errs.InFile(path, err)
}

func (m *model) readWeights(ctx context.Context, o *inputs.Opener, s *inputs.Source) (*format.File, error) {
	files := make([]*format.File, len(m.weights))
	m.metadata = make([][]format.Pair, len(m.weights))
	err := parallel.ForEach(ctx, len(files), o.FilesAtOnce(), func(i int) error {
		path := m.folder + m.weights[i]
		if hf.IsPickle(path) {
			return errPickle
		}
		in, err := o.OpenContent(ctx, s, path)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the index names the shard %q, which is missing; download it again", m.weights[i])
		}
		if err == nil {
			files[i], err = safetensors.Format.Read(ctx, in, o.ReaderResources())
		}
		if err == nil {
			m.metadata[i] = files[i].Metadata
		}
		return errs.InFile(path, err)
	})
	if err != nil || m.index == nil {
		return files[0], err
	}
	return m.index.Merge(files)
}

// The limits of what counts as a model's small files.
const (
	mostSmallBytes = 256 << 20
	mostSmallFiles = 10_000
)

func (m *model) openSmallFiles(ctx context.Context, o *inputs.Opener, s *inputs.Source, entry string) error {
	names, err := o.Stores.List(ctx, m.folder, "**/*")
	if err != nil {
		return err
	}
	if output := o.Stores.Canonical(o.Destination.Folder); storage.Inside(output, o.Stores.Canonical(m.folder)) {
		names = slices.DeleteFunc(names, func(name string) bool { return o.IsOutput(m.folder + name) })
	}
	names, leftOut := hf.SideFiles(names, append([]string{entry, hf.ConfigName}, m.weights...))
	if len(names) > mostSmallFiles {
		return fmt.Errorf("the folder holds %d files besides the model's, past the limit of %d; move them out", len(names), mostSmallFiles)
	}
	for _, name := range names {
		path := m.folder + name
		// It was just listed, so a missing one is a link that leads nowhere, as in a download that was cut off.
		file, err := o.Stores.Of(path).Stat(ctx, path)
		if err != nil {
			return errs.InFile(path, err)
		}
		if file.Size > mostSmallBytes || file.Version == "" {
			leftOut = append(leftOut, name)
			continue
		}
		in, err := o.OpenBytes(ctx, s, path)
		if err != nil {
			return errs.InFile(path, err)
		}
		m.small = append(m.small, smallFile{name, in})
	}
	if len(leftOut) > 0 {
		o.Report.Notice("these are neither the model's weights nor small files, and are left out: " + errs.SomeOf(leftOut))
	}
	return nil
}

package modelfolder

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/torch"
)

// model is a model folder whose files are open, and which is written as a folder. Each set of weights is a part of its source.
type model struct {
	*found
	// averaged are the other models of a mean.
	averaged []*found
	copied   []copiedFile
	tensors  int // in the sets that are open
	closers  format.Closers
	held     int64 // see afford
}

// Kind implements inputs.OpenSet.
func (*model) Kind() string { return "model folder" }

// copiedFile is a file that is copied as it is, such as the tokenizer's.
type copiedFile struct {
	name string
	store.OpenInput
}

// Open implements inputs.WholeSet.
func (f *found) Open(ctx context.Context, o *inputs.Opener, s *inputs.Source) (file inputs.File, err error) {
	file = inputs.File{Path: f.origin.Path, Format: formatOf(f.sets[0])}
	if o.Input.Shape != nil || o.Input.Offset != 0 {
		return file, errs.Invalidf("shape and offset are for raw files, and this is a model")
	}
	if s.Join == job.Mean && f.hasAdapter() {
		return file, errs.InvalidIn(f.origin.Path, errMeanOfAdapters)
	}
	if models := modelsOf(s); writesFolder(o) && models != nil {
		m := &model{found: f, averaged: models[1:]}
		file.File = &format.File{Close: func() error { return m.closers.Close() }}
		if f != models[0] {
			return file, nil // the first opens them all
		}
		return file, m.openFolder(ctx, o, s)
	}

	w := f.weightsOf(f.sets[0])
	if file.File, err = w.open(ctx, o, s, 0); err != nil {
		return file, err
	}
	// The files of a join are opened side by side, and the first stands for all.
	if s.Matches[0].Set == f {
		s.Set = w
		s.CountsOwnMemory = true
	}
	return file, afford(o, len(file.Tensors), len(file.Tensors), w.held)
}

func (f *found) weightsOf(set hf.WeightSet) *weights {
	return &weights{WeightSet: set, path: f.folder + set.Folder}
}

func (m *model) openFolder(ctx context.Context, o *inputs.Opener, s *inputs.Source) error {
	f := m.found
	if err := f.checkScheme(o.Stages); err != nil {
		return err
	}
	s.Set = m
	s.CountsOwnMemory = true
	// Shards need the layouts of all files at once.
	s.Placeholders = o.Input.Type.IsZero() && !o.InCluster() && !o.Stages.NeedWholeFile()

	var own []string
	var parts []*inputs.Source
	for _, set := range f.sets {
		w := f.weightsOf(set)
		file, err := m.openSet(ctx, o, s, f, w)
		if err != nil {
			return err
		}
		own = append(own, w.files...)

		part := s.AddPart(file.Path)
		part.Files = []inputs.File{file}
		if err := m.openAveraged(ctx, o, s, part, w); err != nil {
			return err
		}
		part.Set = w
		// Stacking experts needs tensors from several weights files.
		s.Placeholders = s.Placeholders && !w.model.NeedsStacks()
		part.KeepsPlain = set.Loader.Schemes == hf.SchemePassesOver
		parts = append(parts, part)
	}
	for _, part := range parts {
		part.Placeholders = s.Placeholders
	}
	if f.contents != nil {
		return m.openContents(ctx, o, s)
	}
	return m.openSmallFiles(ctx, o, s, append(own, f.sets[0].Entry(), hf.ConfigName))
}

// openSet opens one set of the weights of a model, which is m's own or one that is averaged with it.
func (m *model) openSet(ctx context.Context, o *inputs.Opener, s *inputs.Source, owner *found, w *weights) (file inputs.File, err error) {
	file = inputs.File{Path: owner.origin.Path, Format: formatOf(w.WeightSet)}
	if len(owner.sets) > 1 {
		file.Path = owner.folder + w.Entry()
	}
	if file.File, err = w.open(ctx, o, s, m.tensors); err != nil {
		return file, errs.InFile(file.Path, err)
	}
	m.closers.Add(w.closers)
	m.held += w.held
	m.tensors += len(file.Tensors)
	return file, afford(o, m.tensors, 0, m.held)
}

// The limits of what counts as a model's small files.
const (
	mostSmallBytes = 256 << 20
	mostCopied     = 10_000
)

// openSmallFiles opens the files beside a plain model, apart from its own.
func (m *model) openSmallFiles(ctx context.Context, o *inputs.Opener, s *inputs.Source, own []string) error {
	names, err := listFiles(ctx, o, m.folder)
	if err != nil {
		return err
	}
	if m.sets[0].Form == hf.Distributed {
		names = slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, torch.ChunksExtension) })
	}
	names, leftOut := hf.SideFiles(names, own)
	passed, err := m.openCopied(ctx, o, s, names, mostSmallBytes)
	leftOut = append(leftOut, passed...)
	if len(leftOut) > 0 {
		o.Report.Notice("these are neither the model's weights nor small files, and are left out: " + errs.SomeOf(leftOut))
	}
	return err
}

// openContents opens the files that a folder of some hf.Kind keeps, whatever their size.
func (m *model) openContents(ctx context.Context, o *inputs.Opener, s *inputs.Source) error {
	special, err := m.openCopied(ctx, o, s, m.contents.Copied, math.MaxInt64)
	tell := func(text string, names []string) {
		if len(names) > 0 {
			o.Report.Notice(text + ": " + errs.SomeOf(names))
		}
	}
	tell("these hold the weights in other forms, which tproc does not convert, and are left out", m.contents.LeftOut)
	tell("these are not safetensors, and are copied as they are", m.contents.Unconverted)
	tell("these are not regular files, and are left out", special)
	return err
}

// openCopied opens the regular files of up to mostBytes among some names, and returns the other names.
func (m *model) openCopied(ctx context.Context, o *inputs.Opener, s *inputs.Source, names []string, mostBytes int64) (passed []string, err error) {
	if len(names) > mostCopied {
		return nil, fmt.Errorf("the folder holds %d files besides the model's, past the limit of %d; move them out", len(names), mostCopied)
	}
	for _, name := range names {
		path := m.folder + name
		// It was just listed, so a missing one is a link that leads nowhere, as in a download that was cut off.
		file, err := o.Stores.Of(path).Stat(ctx, path)
		if err != nil {
			return nil, errs.InFile(path, err)
		}
		if file.Size > mostBytes || file.Version == "" {
			passed = append(passed, name)
			continue
		}
		in, err := o.OpenBytes(ctx, s, path)
		if err != nil {
			return nil, errs.InFile(path, err)
		}
		m.copied = append(m.copied, copiedFile{name, in})
	}
	return passed, nil
}

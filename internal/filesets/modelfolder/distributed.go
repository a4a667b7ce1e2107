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
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/torch"
)

// This file reads a checkpoint of torch.distributed.checkpoint as the weights of a transformers model.

// isDistributed reports whether a folder that has a file named as such a checkpoint's metadata has its chunks too.
func isDistributed(ctx context.Context, f *inputs.Finder, folder string) (bool, error) {
	names, err := f.Stores.List(ctx, folder, "*"+torch.ChunksExtension)
	return len(names) > 0, err
}

// distributedMatch returns the checkpoint in a folder, which the user gave as a path.
func distributedMatch(f *inputs.Finder, given, folder string) inputs.Match {
	set := hf.WeightSet{Loader: hf.Transformers, Form: hf.Distributed, Whole: hf.WeightsName, File: torch.MetadataName}
	m := &found{folder: folder, sets: []hf.WeightSet{set}}
	return m.match(given, belowOf(f, folder))
}

// readDistributed gives the tensors that the job takes, and reads nothing of the others.
func (w *weights) readDistributed(ctx context.Context, o *inputs.Opener, s *inputs.Source) (*format.File, error) {
	path := w.path + w.File
	checkpoint, err := readMetadata(ctx, o, s, path)
	if err != nil {
		return nil, errs.InFile(path, err)
	}
	w.held = checkpoint.Memory()
	if err := afford(o, checkpoint.Len(), 0, w.held); err != nil {
		return nil, fmt.Errorf("with their chunks, %w, or take fewer tensors", err)
	}
	opened := make([]store.Input, len(checkpoint.Files))
	err = parallel.ForEach(ctx, len(opened), o.FilesAtOnce(), func(i int) (err error) {
		name := checkpoint.Files[i]
		if !hf.IsInFolder(name) {
			return errs.InFile(path, fmt.Errorf("it puts chunks in %q, which is no file in the checkpoint's folder", name))
		}
		opened[i], err = o.OpenContent(ctx, s, w.path+name)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the checkpoint has chunks in %q, which is missing; copy the files of every rank into the folder", name)
		}
		return errs.InFile(w.path+name, err)
	})
	if err != nil {
		return nil, err
	}
	files := make(map[string]store.Input, len(opened))
	for i, name := range checkpoint.Files {
		files[name] = opened[i]
	}
	file, err := checkpoint.Read(ctx, files, o.FilesAtOnce(), o.ReaderResources())
	if err != nil {
		return nil, err
	}
	o.TellOf(file)
	w.metadata = [][]format.Pair{file.Metadata}
	return file, nil
}

func readMetadata(ctx context.Context, o *inputs.Opener, s *inputs.Source, path string) (*torch.Distributed, error) {
	in, err := o.OpenContent(ctx, s, path)
	if err != nil {
		return nil, err
	}
	options := o.ReaderResources()
	// With many ranks the metadata outgrows a reader's share. In memory it is up to half as large again as its file.
	if need := in.Entry().Size * 3 / 2; need > options.Memory {
		if need, room := o.Budget.BorrowSlabs(need); need > room {
			return nil, fmt.Errorf("reading it needs %d MiB and the budget leaves it %d MiB; raise memory", need>>20+1, room>>20)
		}
		options.Memory = need
	}
	if takes := o.ReadOptions().Take; takes != nil {
		options.Take = func(name string) bool {
			codes := hf.CodesOf(name)
			return takes(name) || codes != "" && takes(codes)
		}
	}
	return torch.ReadDistributed(ctx, in, options)
}

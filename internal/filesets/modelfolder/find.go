// Package modelfolder reads and writes the folder of a Hugging Face model: its weights files, their index,
// config.json, and small files such as the tokenizer's. Package hf knows what is in those files.
package modelfolder

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/safetensors"
)

// Reader is the set's row in the table.
var Reader = inputs.SetReader{FindFolder: findFolder, FindFile: findFile, Complete: complete}

// found is a model that has not been opened.
type found struct {
	origin inputs.Match
	entry  string // the path of its index, or of its only weights file
}

// Origin implements inputs.FoundSet.
func (m *found) Origin() inputs.Match { return m.origin }

// newMatch returns the model that has an entry, and that the user gave as a path.
func newMatch(f *inputs.Finder, given, entry string) *inputs.Match {
	name := filepath.Base(f.Stores.Canonical(storage.Folder(entry)))
	match := inputs.Match{Path: given, Below: name + ".safetensors"}
	match.Set = &found{origin: match, entry: entry}
	return &match
}

// findFile makes an index stand for its model.
func findFile(f *inputs.Finder, path string) *inputs.Match {
	if !strings.HasSuffix(path, hf.IndexSuffix) {
		return nil
	}
	return newMatch(f, path, path)
}

var errPickle = errors.New("the model's weights are a pickle, as torch.save writes, which tproc never runs; " +
	"download its safetensors, or save it again with save_pretrained")

func findFolder(ctx context.Context, f *inputs.Finder, folder string) (*inputs.Match, error) {
	if f.Format != nil && f.Format != &safetensors.Format {
		return nil, nil
	}
	index, whole, config := storage.Join(folder, hf.IndexName), storage.Join(folder, hf.WeightsName), storage.Join(folder, hf.ConfigName)
	if folder == "." {
		index, whole = "./"+index, "./"+whole
	}
	isFile := map[string]bool{}
	for _, path := range []string{index, config, whole} {
		entry, exists, err := f.Stores.Stat(ctx, path)
		if err != nil {
			return nil, errs.InFile(path, err)
		}
		isFile[path] = exists && !entry.IsDir
	}
	switch {
	case !isFile[index] && !isFile[config]:
		return nil, nil
	case isFile[whole]:
		if isFile[index] {
			f.Report.Notice(fmt.Sprintf("%s is read, as transformers would; to read the shards, name %s", whole, index))
		}
		return newMatch(f, folder, whole), nil
	case isFile[index]:
		return newMatch(f, folder, index), nil
	}

	// A config without weights may belong to a model that cannot be read, or to something else.
	names, err := f.Stores.List(ctx, storage.Folder(whole), "*")
	switch {
	case err != nil:
		return nil, errs.InFile(folder, err)
	case slices.ContainsFunc(names, func(name string) bool { return hf.WholeName(name) == hf.WeightsName }):
		err = fmt.Errorf("the model has shards but no %s, so it may not be whole; to read them anyway, use a glob", hf.IndexName)
		return nil, &errs.Error{File: folder, Err: err}
	case slices.ContainsFunc(names, hf.IsPickle) && !slices.ContainsFunc(names, f.IsTensorFile):
		return nil, &errs.Error{File: folder, Err: errPickle}
	}
	return nil, nil
}

// complete finds the checkpoint layouts in a safetensors file that is read without its folder.
func complete(_ context.Context, _ *inputs.Opener, _ *inputs.Source, file *inputs.File, _ format.ReadOptions) error {
	if !file.Format.Checkpoints {
		return nil
	}
	isOneOfSeveral := hf.WholeName(file.Path) != file.Path && !strings.HasSuffix(file.Path, "-of-00001.safetensors")
	return hf.Recognize(file.File, nil, isOneOfSeveral)
}

// Package modelfolder reads and writes the folder of a Hugging Face model: its weights files, their index,
// config.json, and small files such as the tokenizer's. Package hf knows what is in those files.
//
// A folder may hold several sets of weights, as a diffusers pipeline does. If the output is a folder too, they are
// the parts of one input, and so are published together. Otherwise each is an input of its own.
package modelfolder

import (
	"context"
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
var Reader = inputs.SetReader{FindFolder: findFolder, FindFile: findFile, FindTables: findNested, Complete: complete}

// found is a model that has not been opened.
type found struct {
	origin inputs.Match
	folder string // empty, or with a final slash
	sets   []hf.WeightSet
	// contents is set for a folder of some hf.Kind. The other files of a plain model are listed when it is opened.
	contents *hf.Contents
}

// Origin implements inputs.FoundSet.
func (m *found) Origin() inputs.Match { return m.origin }

// match makes the model one that messages call by a path, and whose outputs are named after below.
func (m *found) match(path, below string) inputs.Match {
	m.origin = inputs.Match{Path: path, Below: below}
	return inputs.Match{Path: path, Below: below, Set: m}
}

// belowOf is Match.Below for a whole model, which is named after its folder.
func belowOf(f *inputs.Finder, folder string) string {
	return filepath.Base(f.Stores.Canonical(folder)) + ".safetensors"
}

// plainMatch returns the model of one set of weights that has an entry, and that the user gave as a path.
func plainMatch(f *inputs.Finder, given, entry string) inputs.Match {
	m := &found{folder: storage.Folder(entry), sets: []hf.WeightSet{hf.SetAt(storage.Name(entry))}}
	return m.match(given, belowOf(f, m.folder))
}

// findFile makes an index stand for its model.
func findFile(f *inputs.Finder, path string) *inputs.Match {
	if _, isIndex := hf.WholeOfIndex(path); !isIndex && !strings.HasSuffix(path, hf.IndexSuffix) {
		return nil
	}
	return new(plainMatch(f, path, path))
}

func readsSafetensors(f *inputs.Finder) bool {
	return f.Format == nil || f.Format == &safetensors.Format
}

func findFolder(ctx context.Context, f *inputs.Finder, given string) ([]inputs.Match, error) {
	if !readsSafetensors(f) {
		return nil, nil
	}
	folder := given
	if !storage.EndsInSlash(folder) {
		folder += "/"
	}
	isFile, err := lookForMarkers(ctx, f, folder)
	if err != nil {
		return nil, err
	}
	index, whole := folder+hf.IndexName, folder+hf.WeightsName
	isPlainModel := isFile[hf.IndexName] || isFile[hf.ConfigName] && isFile[hf.WeightsName]
	kinds := slices.DeleteFunc(slices.Clone(hf.Kinds), func(k hf.Kind) bool {
		return !isFile[k.Marker] || isPlainModel && k.Yields
	})
	if matches := findKind(ctx, f, given, folder, kinds); matches != nil {
		return matches, nil
	}

	switch {
	case isPlainModel && isFile[hf.WeightsName]:
		if isFile[hf.IndexName] {
			f.Report.Notice(fmt.Sprintf("%s is read, as transformers would; to read the shards, name %s", whole, index))
		}
		return []inputs.Match{plainMatch(f, given, whole)}, nil
	case isPlainModel:
		return []inputs.Match{plainMatch(f, given, index)}, nil
	case !isFile[hf.ConfigName]:
		return nil, nil
	}

	// A config without weights may belong to a model that cannot be read, or to something else.
	names, err := f.Stores.List(ctx, folder, "*")
	if err == nil && slices.ContainsFunc(names, hf.IsPickle) && !slices.ContainsFunc(names, f.IsTensorFile) {
		return nil, &errs.Error{File: given, Err: hf.ErrPickle}
	}
	return nil, errs.InFile(given, err)
}

// lookForMarkers says which of the names that mark a model are files in a folder.
func lookForMarkers(ctx context.Context, f *inputs.Finder, folder string) (isFile map[string]bool, err error) {
	names := []string{hf.IndexName, hf.WeightsName}
	for _, kind := range hf.Kinds {
		names = append(names, kind.Marker)
	}
	isFile = map[string]bool{}
	for _, name := range slices.Compact(names) {
		entry, exists, err := f.Stores.Stat(ctx, folder+name)
		if err != nil {
			return nil, errs.InFile(folder+name, err)
		}
		isFile[name] = exists && !entry.IsDir
	}
	return isFile, nil
}

// complete finds the checkpoint layouts in a safetensors file that is read without its folder.
func complete(_ context.Context, _ *inputs.Opener, _ *inputs.Source, file *inputs.File, _ format.ReadOptions) error {
	if !file.Format.Checkpoints {
		return nil
	}
	isOneOfSeveral := hf.WholeName(file.Path) != file.Path && !strings.HasSuffix(file.Path, "-of-00001.safetensors")
	return hf.Recognize(file.File, nil, isOneOfSeveral)
}

// Package modelfolder reads and writes the folder of a Hugging Face model: its weights files, their index,
// config.json, and small files such as the tokenizer's. Package hf knows what is in those files.
// The weights may be safetensors, files of torch.save, or a distributed checkpoint. They are written as safetensors.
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
	"github.com/tproc/tproc/io/torch"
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

// findFile makes an index, or the metadata of a distributed checkpoint, stand for its model.
func findFile(f *inputs.Finder, path string) *inputs.Match {
	switch {
	case hf.IsIndex(path):
		return new(plainMatch(f, path, path))
	case storage.Name(path) == torch.MetadataName && reads(f, &torch.Format):
		return new(distributedMatch(f, path, storage.Folder(path)))
	}
	return nil
}

// reads reports whether the job may read files of a format.
func reads(f *inputs.Finder, wanted *format.Format) bool {
	return f.Format == nil || f.Format == wanted
}

// findFolder prefers safetensors, as the libraries do.
func findFolder(ctx context.Context, f *inputs.Finder, given string) ([]inputs.Match, error) {
	if !reads(f, &safetensors.Format) && !reads(f, &torch.Format) {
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
	plain := func(whole, index string) []inputs.Match {
		switch {
		case isFile[whole] && isFile[index]:
			f.Report.Notice(fmt.Sprintf("%s is read, as transformers would; to read the shards, name %s", folder+whole, folder+index))
			fallthrough
		case isFile[whole] && isFile[hf.ConfigName]:
			return []inputs.Match{plainMatch(f, given, folder+whole)}
		case isFile[index]:
			return []inputs.Match{plainMatch(f, given, folder+index)}
		}
		return nil
	}

	if reads(f, &safetensors.Format) {
		isPlainModel := isFile[hf.IndexName] || isFile[hf.ConfigName] && isFile[hf.WeightsName]
		kinds := slices.DeleteFunc(slices.Clone(hf.Kinds), func(k hf.Kind) bool {
			return !isFile[k.Marker] || isPlainModel && k.Yields
		})
		if matches := findKind(ctx, f, given, folder, kinds); matches != nil {
			return matches, nil
		}
		if isPlainModel {
			return plain(hf.WeightsName, hf.IndexName), nil
		}
	}
	if !reads(f, &torch.Format) {
		return nil, nil
	}
	if matches := plain(hf.PickleName, hf.PickleIndexName); matches != nil {
		return matches, nil
	}
	if isFile[torch.MetadataName] {
		if is, err := isDistributed(ctx, f, folder); is || err != nil {
			return []inputs.Match{distributedMatch(f, given, folder)}, errs.InFile(given, err)
		}
	}
	if isFile[hf.PickledVariants.Marker] {
		return findKind(ctx, f, given, folder, []hf.Kind{hf.PickledVariants}), nil
	}
	return nil, nil
}

// lookForMarkers says which of the names that mark a model are files in a folder.
func lookForMarkers(ctx context.Context, f *inputs.Finder, folder string) (isFile map[string]bool, err error) {
	names := []string{hf.IndexName, hf.WeightsName, hf.PickleIndexName, hf.PickleName, torch.MetadataName}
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

// complete finds the checkpoint layouts in a weights file that is read without its folder.
func complete(_ context.Context, _ *inputs.Opener, _ *inputs.Source, file *inputs.File, _ format.ReadOptions) error {
	if !file.Format.Checkpoints {
		return nil
	}
	isOneOfSeveral := hf.IsShard(file.Path) && !strings.HasSuffix(file.Path, "-of-00001"+filepath.Ext(file.Path))
	return hf.Recognize(file.File, nil, isOneOfSeveral)
}

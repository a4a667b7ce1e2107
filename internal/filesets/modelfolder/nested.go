package modelfolder

import (
	"cmp"
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/io/safetensors"
)

var errNested = errors.New("this is a model, and would lose its configs as a subfolder of the input; " +
	"name each model's folder as an input, or read only the tensors with a glob, such as '**/*.safetensors'")

// findNested looks at the files of a folder that is no model itself. It refuses to write the models in its subfolders
// as bare tensors. A folder of nothing but adapters is a model all the same: PEFT saves adapters that have names so.
func findNested(ctx context.Context, f *inputs.Finder, files []inputs.Match) (models, rest []inputs.Match, err error) {
	isWeights := func(m inputs.Match) bool { return hf.LoaderOf(filepath.ToSlash(m.Below)) != nil }
	if !reads(f, &safetensors.Format) || !writesFolder(f.Opener) || !slices.ContainsFunc(files, isWeights) {
		return nil, files, nil
	}
	folder := strings.TrimSuffix(files[0].Path, files[0].Below)
	names := make([]string, len(files))
	present := map[string]bool{}
	for i, m := range files {
		names[i] = filepath.ToSlash(m.Below)
		present[names[i]] = true
	}

	first, onlyAdapters := "", true
	for _, name := range names {
		// Other pickles, such as an optimizer's, are copied with an adapter.
		if hf.LoaderOf(name) == nil && (!f.IsTensorFile(name) || hf.IsPickle(name)) {
			continue
		}
		model := modelAbove(name, present)
		first = cmp.Or(first, model)
		onlyAdapters = onlyAdapters && hf.LoaderOf(name) == hf.PEFT && strings.Count(model, "/") == 1
	}
	switch {
	case first == "":
		return nil, files, nil
	case !onlyAdapters:
		return nil, nil, errs.InvalidIn(folder+first, errNested)
	}
	contents, err := listingOf(ctx, f, folder, names).Survey(nil)
	if err != nil {
		return nil, nil, err
	}
	models, err = matchesOf(f, cmp.Or(strings.TrimSuffix(folder, "/"), "."), folder, contents)
	return models, nil, err
}

// modelAbove returns the subfolder of some hf.Kind that has a weights file in it, or "" if there is none.
func modelAbove(name string, present map[string]bool) string {
	loader := hf.LoaderOf(name)
	if loader == nil {
		return ""
	}
	folder := ""
	for _, next := range strings.SplitAfter(path.Dir(name)+"/", "/") {
		folder += next
		if present[folder+hf.PipelineIndexName] || present[folder+hf.ModulesName] {
			return folder
		}
	}
	if loader != hf.Transformers && present[folder+loader.Settings] {
		return folder
	}
	return ""
}

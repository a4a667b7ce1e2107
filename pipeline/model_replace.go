package pipeline

import (
	"context"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/model/hf"
)

// modelFolder is the folder that a model is written to.
type modelFolder struct {
	path    string          // with a final slash
	whole   string          // what the weights are called if they are one file
	written map[string]bool // the names of the model's files, with slashes
}

// newModelFolder marks the outputs as the files of one model.
func (r *run) newModelFolder(ctx context.Context, path, whole string, outputs []*output) (*modelFolder, error) {
	f := &modelFolder{path: path, whole: whole, written: map[string]bool{}}
	earlier, err := r.list(ctx, path, "*.safetensors")
	if err != nil {
		return nil, inFile(path, err)
	}
	// A file with a new name, such as a shard of another count, is as private as the earlier weights.
	weights := slices.IndexFunc(earlier, func(name string) bool { return hf.WholeName(name) == whole })
	nested := slices.ContainsFunc(outputs, func(o *output) bool { return folderOf(o.path) != path })
	for _, o := range outputs {
		name := o.path[len(path):]
		f.written[name] = true
		o.nameIsChosen = true
		o.membership = membership{memberOf(whole, name), nested}
		if weights >= 0 {
			o.accessOf = path + earlier[weights]
		}
	}
	return f, nil
}

func (f *modelFolder) affectsLoading(name string) bool {
	return hf.AffectsLoading(name, f.whole, f.written[f.whole+hf.IndexSuffix])
}

// obsoleteFiles lists an earlier model's files that the new one does not replace.
// It refuses a folder in which somebody else's file would be loaded with the new model.
func (r *run) obsoleteFiles(ctx context.Context, w *work, f *modelFolder) (obsolete []existingFile, err error) {
	files, err := r.otherFilesOf(ctx, f)
	if err != nil {
		return nil, inFile(f.path, err)
	}
	for _, file := range files {
		name := file.path[len(f.path):]
		if !file.Found || f.written[name] {
			continue
		}
		marked := parseLabel(file.Label).member
		// The last release did not mark a model's files, so those are known by their names.
		unmarked := file.Label != "" && marked == "" && (hf.IsUsualFile(name, f.whole) || hf.IsText(name))
		isEarlier := (marked == memberOf(f.whole, name) || unmarked) && r.linkedFolder(f.path, file.path) == ""
		switch {
		case isEarlier:
			if err := r.checkLoss(w, file); err != nil {
				return nil, err
			}
			obsolete = append(obsolete, file)
		case f.affectsLoading(name):
			return nil, invalidf("%s would change what loads from %s, and is no file of a model that tproc wrote there, or was changed since; "+
				"remove it, or write elsewhere", file.path, f.path)
		}
	}
	return obsolete, nil
}

// otherFilesOf looks at the files of a folder that may be an earlier model's, or be loaded with the new one.
// The folder may hold much else, so it looks further only where the labels show that there is more to find.
func (r *run) otherFilesOf(ctx context.Context, f *modelFolder) (files []existingFile, err error) {
	seen := map[string]bool{}
	add := func(pattern string, wanted func(name string) bool) error {
		names, err := r.list(ctx, f.path, pattern)
		if err != nil {
			return err
		}
		first := len(files)
		for _, name := range names {
			if !seen[name] && wanted(name) {
				seen[name] = true
				files = append(files, existingFile{path: f.path + name})
			}
		}
		return r.lookAt(ctx, files[first:])
	}
	notWritten := func(name string) bool { return !f.written[name] }
	for _, pattern := range hf.LoadedPatterns {
		if err := add(pattern, func(name string) bool { return f.written[name] || f.affectsLoading(name) }); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(files, func(file existingFile) bool { return file.Label != "" }) {
		err = add("*", notWritten)
	}
	if err == nil && slices.ContainsFunc(files, func(file existingFile) bool { return parseLabel(file.Label).nested }) {
		err = add("*/**/*", notWritten)
	}
	return files, err
}

// removals first makes the folder one that does not load. The files by which an earlier model is known go last,
// so that the run after a kill still finds the rest. Without its config, a model of one file that a shard publishes does not load.
func (f *modelFolder) removals(obsolete []existingFile) []string {
	// The index goes first: while both are there, loaders take the single file.
	entries := []string{f.path + f.whole + hf.IndexSuffix, f.path + f.whole}
	config := f.path + hf.ConfigName
	var nested, top []string
	for _, path := range pathsOf(obsolete) {
		switch {
		case slices.Contains(entries, path) || path == config:
		case strings.Contains(path[len(f.path):], "/"):
			nested = append(nested, path)
		default:
			top = append(top, path)
		}
	}
	return slices.Concat(entries, nested, top, []string{config})
}

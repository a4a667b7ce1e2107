package modelfolder

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
)

// target is the folder that a model is written to, which may hold an earlier model and other people's files.
type target struct {
	guard   *replace.Guard
	source  *inputs.Source
	model   *found
	folder  string          // with a final slash
	written map[string]bool // the names of the new model's files, with slashes
	folders map[string]bool // that the new model is loaded from, each empty or with a final slash
}

// family is the same for the models that replace each other in a folder.
// Only a plain model that is read through an index of another name, as a variant may be, has one of its own.
func (t *target) family() string {
	if t.model.contents != nil {
		return hf.WeightsName
	}
	return t.model.sets[0].Whole
}

// memberOf is label.Membership.Member for a name below the folder.
// A file that was renamed, or that belongs to a model in a subfolder, has another.
func (t *target) memberOf(name string) string {
	return fmt.Sprintf("%.8s", label.Hash([]byte(t.family()+"\x00"+name)))
}

// claimFolder marks the group's files as those of one model, and sets the rules by which they replace an earlier one.
func (w *writer) claimFolder(ctx context.Context) error {
	g := w.group
	t := &target{guard: w.Guard, source: g.Source, model: w.model.found, folder: w.folder,
		written: map[string]bool{}, folders: map[string]bool{"": true}}
	nested := false
	for _, file := range g.Files {
		name := file.Path[len(t.folder):]
		t.written[name] = true
		nested = nested || strings.Contains(name, "/")
		if t.model.contents != nil {
			t.folders[storage.Folder(name)] = true
		}
	}
	earlier, err := t.earlierWeights(ctx)
	if err != nil {
		return errs.InFile(t.folder, err)
	}
	for _, file := range g.Files {
		file.NameIsChosen = true
		file.Membership = label.Membership{Member: t.memberOf(file.Path[len(t.folder):]), Nested: nested}
		// A file with a new name, as when the count of weights files changes, is as private as the earlier weights.
		if len(earlier) > 0 {
			beside := slices.IndexFunc(earlier, func(path string) bool { return storage.Folder(path) == storage.Folder(file.Path) })
			file.AccessOf = earlier[max(beside, 0)]
		}
	}
	g.FindObsolete = t.findObsolete
	g.Removals = t.removals
	// Models of two kinds may have no file name in common.
	g.AlsoLocks = t.folder + t.family()
	return nil
}

// earlierWeights returns the path of a weights file for each set that is there already.
func (t *target) earlierWeights(ctx context.Context) (paths []string, err error) {
	for _, set := range t.model.sets {
		names, err := t.guard.Stores.List(ctx, t.folder+set.Folder, "*.safetensors")
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(names, func(name string) bool { return hf.WholeName(name) == set.Whole }); at >= 0 {
			paths = append(paths, t.folder+set.Folder+names[at])
		}
	}
	return paths, nil
}

func (t *target) affectsLoading(name string) bool {
	isPlain := t.model.contents == nil
	for _, set := range t.model.sets {
		below, isInside := strings.CutPrefix(name, set.Folder)
		if isInside && (isPlain || set.Loader == hf.Transformers) && hf.AffectsLoading(below, set.Whole, t.written[set.Folder+set.IndexName()]) {
			return true
		}
	}
	folder, base := path.Split(name)
	return !isPlain && t.folders[folder] && hf.IsSought(base)
}

// findObsolete lists an earlier model's files that the new one does not replace.
// It refuses a folder in which somebody else's file would be loaded with the new model.
func (t *target) findObsolete(ctx context.Context) (obsolete []replace.File, err error) {
	files, err := t.otherFiles(ctx)
	if err != nil {
		return nil, errs.InFile(t.folder, err)
	}
	for _, file := range files {
		name := file.Path[len(t.folder):]
		switch {
		case !file.Found || t.written[name]:
		case t.isOfEarlierModel(file, name):
			if err := t.guard.CheckLoss(t.source, file); err != nil {
				return nil, err
			}
			obsolete = append(obsolete, file)
		case t.affectsLoading(name):
			return nil, errs.Invalidf("%s would change what loads from %s, and is no file of a model that tproc wrote there, "+
				"or was changed since; remove it, or write elsewhere", file.Path, t.folder)
		}
	}
	return obsolete, nil
}

func (t *target) isOfEarlierModel(file replace.File, name string) bool {
	member := label.Parse(file.Label).Member
	// The first release did not mark a model's files as such, so those are known by their names.
	unmarked := file.Label != "" && member == "" && (hf.IsUsualFile(name, t.family()) || hf.IsText(name))
	return (member == t.memberOf(name) || unmarked) && t.guard.Stores.LinkedFolder(t.folder, file.Path) == ""
}

// otherFiles looks at the files of the folder that may be an earlier model's, or be loaded with the new one.
// The folder may hold much else, so it looks further only where the labels show that there is more to find.
func (t *target) otherFiles(ctx context.Context) (files []replace.File, err error) {
	seen := map[string]bool{}
	add := func(pattern string, wanted func(name string) bool) error {
		names, err := t.guard.Stores.List(ctx, t.folder, pattern)
		if err != nil {
			return err
		}
		var paths []string
		for _, name := range names {
			if !seen[name] && wanted(name) {
				seen[name] = true
				paths = append(paths, t.folder+name)
			}
		}
		found, err := t.guard.LookAt(ctx, paths)
		files = append(files, found...)
		return err
	}
	for _, folder := range slices.Sorted(maps.Keys(t.folders)) {
		for _, pattern := range hf.LoadedPatterns {
			err := add(store.EscapePattern(folder)+pattern, func(name string) bool { return t.written[name] || t.affectsLoading(name) })
			if err != nil {
				return nil, err
			}
		}
	}
	// An earlier folder of named adapters may have no file at its top.
	if t.model.contents != nil {
		if err := add("*/"+hf.AdapterConfigName, func(string) bool { return true }); err != nil {
			return nil, err
		}
	}
	notWritten := func(name string) bool { return !t.written[name] }
	if slices.ContainsFunc(files, func(file replace.File) bool { return file.Label != "" }) {
		err = add("*", notWritten)
	}
	if err == nil && slices.ContainsFunc(files, func(file replace.File) bool { return label.Parse(file.Label).Nested }) {
		err = add("*/**/*", notWritten)
	}
	return files, err
}

// removals first removes the weights that loaders start from, so that no mix of two models loads.
// The files at the top go after those in subfolders, and the gates last, so that the run after a kill still finds the rest.
func (t *target) removals(obsolete []replace.File) (paths []string) {
	var names []string
	for _, path := range replace.Paths(obsolete) {
		names = append(names, path[len(t.folder):])
	}
	for name := range t.written {
		if hf.IsEntry(name) || hf.IsGate(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)

	var indexes, single, nested, top []string
	for _, name := range names {
		switch _, isIndex := hf.WholeOfIndex(name); {
		case isIndex:
			indexes = append(indexes, name)
		case hf.IsEntry(name):
			single = append(single, name)
		case strings.Contains(name, "/"):
			nested = append(nested, name)
		default:
			top = append(top, name)
		}
	}
	// An index goes first: while both are there, transformers takes the single file.
	for _, name := range gatesLast(slices.Concat(indexes, single, nested, top), func(name string) string { return name }) {
		paths = append(paths, t.folder+name)
	}
	return paths
}

// gatesLast moves to the end the files without which nothing loads, with those at the top after those in subfolders.
func gatesLast[File any](files []File, nameOf func(File) string) []File {
	var others, nested, top []File
	for _, file := range files {
		switch name := nameOf(file); {
		case !hf.IsGate(name):
			others = append(others, file)
		case strings.Contains(name, "/"):
			nested = append(nested, file)
		default:
			top = append(top, file)
		}
	}
	return slices.Concat(others, nested, top)
}

package modelfolder

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/internal/storage"
)

// target is the folder that a model is written to, which may hold an earlier model and other people's files.
type target struct {
	guard   *replace.Guard
	source  *inputs.Source
	folder  string          // with a final slash
	whole   string          // what the weights are called if they are one file
	written map[string]bool // the names of the new model's files, with slashes
}

// memberOf is label.Membership.Member for a name below the folder.
// A file that was renamed, or that belongs to a model in a subfolder, has another.
func (t *target) memberOf(name string) string {
	return fmt.Sprintf("%.8s", label.Hash([]byte(t.whole+"\x00"+name)))
}

// claimFolder marks the group's files as those of one model, and sets the rules by which they replace an earlier one.
func (w *writer) claimFolder(ctx context.Context) error {
	g := w.group
	t := &target{guard: w.Guard, source: g.Source, folder: w.folder, whole: w.model.whole, written: map[string]bool{}}
	earlier, err := w.Stores.List(ctx, t.folder, "*.safetensors")
	if err != nil {
		return errs.InFile(t.folder, err)
	}
	// A file with a new name, as when the count of weights files changes, is as private as the earlier weights.
	weights := slices.IndexFunc(earlier, func(name string) bool { return hf.WholeName(name) == t.whole })
	nested := slices.ContainsFunc(g.Files, func(f *outputs.File) bool { return storage.Folder(f.Path) != t.folder })
	for _, file := range g.Files {
		name := file.Path[len(t.folder):]
		t.written[name] = true
		file.NameIsChosen = true
		file.Membership = label.Membership{Member: t.memberOf(name), Nested: nested}
		if weights >= 0 {
			file.AccessOf = t.folder + earlier[weights]
		}
	}
	g.FindObsolete = t.findObsolete
	g.Removals = t.removals
	return nil
}

func (t *target) affectsLoading(name string) bool {
	return hf.AffectsLoading(name, t.whole, t.written[t.whole+hf.IndexSuffix])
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
	unmarked := file.Label != "" && member == "" && (hf.IsUsualFile(name, t.whole) || hf.IsText(name))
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
	for _, pattern := range hf.LoadedPatterns {
		if err := add(pattern, func(name string) bool { return t.written[name] || t.affectsLoading(name) }); err != nil {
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

// removals first removes the weights that a loader starts from, so that no mix of two models loads.
// The files at the top go after those in subfolders, and the config last, so that the run after a kill still finds the rest.
func (t *target) removals(obsolete []replace.File) []string {
	// The index goes first: while both are there, loaders take the single file.
	entries := []string{t.folder + t.whole + hf.IndexSuffix, t.folder + t.whole}
	config := t.folder + hf.ConfigName
	var nested, top []string
	for _, path := range replace.Paths(obsolete) {
		switch {
		case slices.Contains(entries, path) || path == config:
		case strings.Contains(path[len(t.folder):], "/"):
			nested = append(nested, path)
		default:
			top = append(top, path)
		}
	}
	return slices.Concat(entries, nested, top, []string{config})
}

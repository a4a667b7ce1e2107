package saveddataset

import (
	"context"
	"path/filepath"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/internal/storage"
)

// tablePattern matches the names that save_to_disk gives its tables.
const tablePattern = "data-*-of-*.arrow"

// claimFolder marks the group's files as those of one dataset, and sets the rules by which they replace an earlier one.
func (w *writer) claimFolder() {
	g := w.group
	state := w.folder + stateName
	for _, file := range g.Files {
		file.NameIsChosen = true
		file.AccessOf = state
		if g.Closing != nil {
			file.Member = splitMark
		}
	}

	// A folder must not hold both a dataset with splits and one without.
	other, kind := w.folder+dictName, "a dataset with splits"
	if w.dataset.siblings == nil {
		g.AlsoLocks = other
	} else {
		other, kind = storage.Parent(w.folder)+stateName, "a dataset without splits"
	}
	g.Checks = append(g.Checks, func(ctx context.Context) error {
		if file, err := w.Stores.Existing(ctx, other); !file.Found {
			return err
		}
		return errs.Invalidf("%s holds %s, which could be loaded in place of this one; remove it, or write elsewhere", storage.Folder(other), kind)
	})

	g.FindObsolete = w.findObsolete
	// The state goes first and comes back last, so that a folder with old and new tables does not load.
	g.Removals = func(obsolete []replace.File) []string { return append([]string{state}, replace.Paths(obsolete)...) }
}

// findObsolete lists an earlier dataset's tables that are not replaced. It refuses those that tproc did not write,
// since a glob would join them to the new ones.
func (w *writer) findObsolete(ctx context.Context) ([]replace.File, error) {
	names, err := w.Stores.List(ctx, w.folder, tablePattern)
	if err != nil {
		return nil, errs.InFile(w.folder, err)
	}
	written := map[string]bool{}
	for _, table := range w.tables {
		written[table.Name] = true
	}
	var paths []string
	for _, name := range names {
		if !written[name] {
			paths = append(paths, w.folder+name)
		}
	}
	obsolete, err := w.Guard.LookAt(ctx, paths)
	if err != nil {
		return nil, err
	}
	for _, file := range obsolete {
		if err := w.Guard.CheckLoss(w.group.Source, file); err != nil {
			return nil, err
		}
		if file.Found && file.Label == "" && w.group.PathWith(file.Identity) == "" {
			return nil, errs.Invalidf("%s would be left over beside the new tables, and %w; remove it, or write elsewhere", file.Path, replace.ErrNotOwn)
		}
	}
	return obsolete, nil
}

// CheckFile is the set's replace.FileCheck. It refuses to write a table into a saved dataset by itself, since the
// state.json would not list it, or would keep the fingerprint under which datasets has cached results of the old data.
func CheckFile(ctx context.Context, guard *replace.Guard, s *inputs.Source, file replace.File) error {
	isTable, _ := filepath.Match(tablePattern, storage.Name(file.Path))
	if _, isDataset := s.Set.(*dataset); !isTable || isDataset {
		return nil
	}
	if state, err := guard.Stores.Existing(ctx, storage.Folder(file.Path)+stateName); !state.Found {
		return err
	}
	return errs.Invalidf("%s would be a table of a saved dataset, whose %s would then be wrong; "+
		"give a dataset's folder as the input, or write elsewhere", file.Path, stateName)
}

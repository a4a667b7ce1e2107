package inputs

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
)

// globSets is for a glob that matches no file. It gives the sets of files, such as models, whose folders the glob matches.
func (f *Finder) globSets(ctx context.Context, given, pattern string) (matches []Match, err error) {
	files, err := f.glob(ctx, given, strings.TrimSuffix(pattern, "/")+"/*")
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, file := range files {
		folders = append(folders, strings.TrimSuffix(storage.Folder(file.Path), "/"))
	}
	for _, folder := range slices.Compact(folders) {
		found, err := f.findSet(ctx, folder)
		if err != nil {
			return nil, err
		}
		// To pass over it could lose a checkpoint that was only half saved.
		if found == nil {
			return nil, &errs.Error{File: given, Err: fmt.Errorf(
				"it matches the folder %s, which is no complete model or saved dataset; leave that folder out, or name the files in the folders", folder)}
		}
		matches = append(matches, found...)
	}
	if matches == nil {
		return nil, &errs.Error{File: given, Err: errors.New("no file matches")}
	}
	return matches, nil
}

// checkNoModelsBelow refuses the mean of the files of a folder that has models in its subfolders, as a training run has.
// It gives the glob for the first of those and its like.
func (f *Finder) checkNoModelsBelow(ctx context.Context, folder string, files []Match) error {
	var subfolders []string
	for _, file := range files {
		if name, _, isBelow := strings.Cut(filepath.ToSlash(file.Below), "/"); isBelow {
			subfolders = append(subfolders, name)
		}
	}
	for _, name := range slices.Compact(subfolders) {
		found, err := f.findSet(ctx, storage.Join(folder, name))
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(found, Match.isWholeSet) {
			continue
		}
		pattern := "*"
		if stem := strings.TrimRight(name, "0123456789"); stem != name {
			pattern = store.EscapePattern(stem) + "*"
		}
		return errs.InvalidIn(folder, fmt.Errorf("its models are in subfolders; to average them, name each, or give the input as %s",
			quoted(storage.Join(store.EscapePattern(folder), pattern))))
	}
	return nil
}

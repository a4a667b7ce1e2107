package inputs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/storage"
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
			return nil, &errs.Error{File: given, Err: fmt.Errorf("no file matches, and the folder %s is no model or saved dataset", folder)}
		}
		matches = append(matches, found...)
	}
	if matches == nil {
		return nil, &errs.Error{File: given, Err: errors.New("no file matches")}
	}
	return matches, nil
}

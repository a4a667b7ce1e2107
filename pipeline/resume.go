package pipeline

import (
	"cmp"
	"context"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/internal/store/s3"
)

// areMadeFrom reports whether all the outputs of a unit carry its labels.
func areMadeFrom(unit digest, files []existingFile) bool {
	return unit != digest{} && !slices.ContainsFunc(files, func(file existingFile) bool { return !file.isMadeFrom(unit) })
}

func (f existingFile) isMadeFrom(unit digest) bool {
	return parseLabel(f.Label).made == madeFrom(unit, f.path)
}

// upToDate is areMadeFrom for files that have not been looked at.
func (r *run) upToDate(ctx context.Context, unit digest, paths []string) (bool, error) {
	files := make([]existingFile, len(paths))
	for i, path := range paths {
		files[i].path = path
	}
	err := r.lookAt(ctx, files)
	return err == nil && areMadeFrom(unit, files), err
}

// maySkip reports whether Options.Resume leaves a unit alone.
func (r *run) maySkip(ctx context.Context, unit digest, paths []string) (bool, error) {
	if !r.Resume || r.recipe.opaque {
		return false, nil
	}
	return r.upToDate(ctx, unit, paths)
}

// tidy clears the folders of skipped outputs of what killed runs left, as writing them would have.
func (r *run) tidy(paths []string) {
	for _, path := range paths {
		folder := folderOf(r.targetOf(path))
		if _, done := r.tidied.LoadOrStore(folder, true); !done && !s3.IsURL(path) {
			store.ClearAbandoned(cmp.Or(folder, "./"))
		}
	}
}

func (r *run) skipped() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Skipped++
}

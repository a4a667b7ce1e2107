package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/tproc/tproc/io/store"
)

// labelVersion starts every label. One of another version matches nothing, so its file is made again.
const labelVersion = "1:"

// labelOf is what the output at path carries if it was made as the unit's digest says.
func labelOf(unit digest, path string) string {
	return labelVersion + digestOf(slices.Concat(unit[:], []byte(nameOf(path)))).String()
}

// setLabel is called in every run, since the one that resumes cannot be foreseen.
func setLabel(out store.Pending, unit digest, path string) {
	if unit != (digest{}) {
		out.SetLabel(labelOf(unit, path))
	}
}

var errStale = errors.New("not up to date")

// upToDate reports whether all the outputs of a unit carry its labels.
func (r *run) upToDate(ctx context.Context, unit digest, paths []string) (bool, error) {
	if unit == (digest{}) {
		return false, nil
	}
	err := forEach(ctx, len(paths), max(1, r.openers()/r.units), func(i int) error {
		label, err := r.storeOf(paths[i]).Label(ctx, paths[i])
		if err == nil && label != labelOf(unit, paths[i]) {
			return errStale
		}
		return err
	})
	if errors.Is(err, errStale) {
		return false, nil
	}
	return err == nil, err
}

// maySkip reports whether Options.Resume leaves a unit alone.
func (r *run) maySkip(ctx context.Context, unit digest, paths []string) (bool, error) {
	if !r.Resume || r.recipe.opaque {
		return false, nil
	}
	return r.upToDate(ctx, unit, paths)
}

func (r *run) skipped() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Skipped++
}

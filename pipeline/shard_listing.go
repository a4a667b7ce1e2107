package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/store"
)

// manyUnits is the number from which shards go by the listing, since each would spend too long on the others' headers.
// The finish still reads them all.
const manyUnits = 1000

// listing is the units as they look before any is opened.
type listing struct {
	weights []int64
	digest  digest
	files   digest // stands for the names of the outputs
}

// listUnits gives nil unless the units are many, and each is one file. It notes them as inputs.
func (r *run) listUnits(ctx context.Context, s *survey, units []*unit) (*listing, error) {
	if len(units) < manyUnits || r.destination.isStream || slices.ContainsFunc(units, func(u *unit) bool { return u.matches[0].model != "" || u.dataset != nil }) {
		return nil, nil
	}
	l := &listing{weights: make([]int64, len(units)), digest: r.recipe.digest}
	err := forEach(ctx, len(units), r.openers(), func(i int) error {
		path := units[i].matches[0].path
		entry, err := r.listedEntry(ctx, path)
		if err != nil && !r.KeepGoing {
			return inFile(path, err)
		}
		l.weights[i] = unitWeight + 2*entry.Size
		s.noteInput(path, entry)
		return nil
	})
	l.files = digestOf(fmt.Appendf(nil, "%q %q %v", r.Input.Tensors, r.Output.Format, r.Output.Split))
	for i, u := range units {
		l.files = digestOf(fmt.Appendf(nil, "%v %q", l.files, u.matches[0].below))
		l.digest = digestOf(fmt.Appendf(nil, "%v %q %d", l.digest, r.placeOf(u.matches[0].path), l.weights[i]))
	}
	return l, err
}

func (r *run) listedEntry(ctx context.Context, path string) (store.Entry, error) {
	if r.remote != nil {
		if entry, listed := r.remote.Listed(path); listed {
			return entry, nil
		}
	}
	return r.storeOf(path).Stat(ctx, path)
}

// divide gives nil if a unit is so large that shards should share it.
func (l *listing) divide(shards int) *division {
	if l == nil {
		return nil
	}
	d := newDivision(l.weights, make([]bool, len(l.weights)), shards)
	if slices.Max(l.weights) > 2*d.share()/slackDivisor {
		return nil
	}
	return d
}

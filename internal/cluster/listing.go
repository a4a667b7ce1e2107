package cluster

import (
	"context"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/plan"
)

// ManyInputs is the number from which shards divide the inputs by their sizes alone,
// since each would spend too long on the headers of the others. The finish still reads them all.
const ManyInputs = 1000

// listing is the inputs as they look before any is opened.
type listing struct {
	weights []int64
	digest  label.Digest
	files   label.Digest // stands for the names of the outputs
}

// list returns nil unless the inputs are many, and each is one file.
func list(ctx context.Context, p *plan.Plan) (*listing, error) {
	hasManyFiles := func(item plan.Item) bool { return item.Matches[0].Set != nil || item.Matches[0].Tree != nil }
	if len(p.Items) < ManyInputs || p.Destination.IsStream || slices.ContainsFunc(p.Items, hasManyFiles) {
		return nil, nil
	}
	l := &listing{weights: make([]int64, len(p.Items)), digest: p.Settings.Digest}
	err := parallel.ForEach(ctx, len(p.Items), p.FilesAtOnce(), func(i int) error {
		path := p.Items[i].Matches[0].Path
		entry, err := p.Stores.Listed(ctx, path)
		if err != nil && !p.KeepGoing {
			return errs.InFile(path, err)
		}
		l.weights[i] = inputWeight + 2*entry.Size
		p.Protect(path, entry)
		return nil
	})
	l.files = label.Hashf("%q %q %q %v", p.Input.Tensors, p.Input.Exclude, p.Output.Format, p.Output.Split)
	for i := range p.Items {
		file := p.Items[i].Matches[0]
		l.files = label.Hashf("%v %q", l.files, file.Below)
		l.digest = label.Hashf("%v %q %d", l.digest, p.Stores.Canonical(file.Path), l.weights[i])
	}
	return l, err
}

// divide returns nil if there is no listing, or if an input is so large that shards should share it.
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

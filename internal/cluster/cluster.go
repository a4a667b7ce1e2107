// Package cluster spreads one job over processes that share only a file system or a bucket.
//
// Each process, a shard, makes the same plan and so the same division of the work. It publishes the inputs that are its
// alone. Of an input that several share, it writes its slices into hidden shared files. It then leaves a record.
// A last process, the finish, checks the records and publishes the shared files.
package cluster

import (
	"context"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/plan"
)

// Plan is a plan with what is needed to divide it among shards.
type Plan struct {
	*plan.Plan
	loads   []*load  // by input; nil for one that was not planned
	listing *listing // nil unless the shards may divide the inputs without opening them
}

// Check is plan.Plan.Check for a shard or a finish. If summary is not nil, a shard plans the inputs of the others too.
func Check(ctx context.Context, whole *plan.Plan, summary *plan.Summary) (p *Plan, err error) {
	p = &Plan{Plan: whole, loads: make([]*load, len(whole.Items))}
	if p.listing, err = list(ctx, whole); err != nil {
		return nil, err
	}
	scope := plan.Scope{Summary: summary, Inspect: func(draft *plan.Draft) error {
		if draft.Item.Digest.IsZero() {
			return errs.Invalidf("shards cannot share a pipe or a device; read and write files or objects")
		}
		p.loads[draft.Item.Index] = loadOf(draft)
		return nil
	}}
	if p.IsShard() && summary == nil {
		if d := p.listing.divide(p.Shard.Count); d != nil {
			scope.Only = func(input int) bool { return !d.stretchOf(p.Shard.Index, input).empty() }
		}
	}
	return p, whole.Check(ctx, scope)
}

func (p *Plan) divide(shards int) *division {
	if d := p.listing.divide(shards); d != nil {
		return d
	}
	weights, divisible := make([]int64, len(p.Items)), make([]bool, len(p.Items))
	for i := range p.Items {
		if p.Items[i].Planned {
			weights[i], divisible[i] = p.loads[i].weight, p.loads[i].divisible
		}
	}
	return newDivision(weights, divisible, shards)
}

// assign narrows the plan to the work of the job's shard.
func (p *Plan) assign() *division {
	d := p.divide(p.Shard.Count)
	for i := range p.Items {
		own := d.stretchOf(p.Shard.Index, i)
		p.Items[i].Portion = float64(own.to-own.from) / float64(max(own.weight, 1))
	}
	return d
}

// Explain narrows the plan to the work of the job's shard, and reports what keeps the shards from doing equal shares.
func (p *Plan) Explain() {
	d := p.assign()
	for _, l := range p.loads {
		for _, obstacle := range []heaviest{l.unshared, l.measured} {
			if obstacle.weight > d.share()+2*d.share()/slackDivisor {
				p.Report.Notice(obstacle.notice)
			}
		}
	}
}

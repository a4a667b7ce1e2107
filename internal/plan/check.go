package plan

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tproc/tproc/internal/budget"
	"github.com/tproc/tproc/internal/chain"
	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/replace"
)

// Scope says which inputs Check plans, and who is told about them. The zero value plans them all.
type Scope struct {
	// Only, if set, picks the inputs to plan by their index.
	Only func(index int) bool
	// Inspect, if set, is shown each input's draft before its outputs are checked, and may refuse it.
	Inspect func(*Draft) error
	// Summary, if set, collects what the stages do to each tensor.
	Summary *Summary
}

// Draft is an input during its dry run, with the details that its Item does not keep.
type Draft struct {
	Item  *Item
	Group *outputs.Group
	// Sizes has that of each file of the group.
	Sizes []int64
	// Passes counts those over each tensor, by its name.
	Passes map[string]int
}

// Check plans the inputs, and refuses a job that is wrong. Under KeepGoing, it reports the inputs that fail and plans the others.
func (p *Plan) Check(ctx context.Context, scope Scope) error {
	if err := p.planSurveys(ctx); err != nil {
		return err
	}
	err := parallel.ForEach(ctx, len(p.Items), p.FilesAtOnce(), func(i int) error {
		item := &p.Items[i]
		if scope.Only != nil && !scope.Only(i) {
			if p.Chain.Len() > 0 && (i == 0 || i == len(p.Items)-1) {
				p.sample(ctx, item.Input)
			}
			return nil
		}
		files, err := p.planInput(ctx, item, scope)
		switch {
		case err == nil:
			return p.claim(item.Input, files)
		case p.KeepGoing && ctx.Err() == nil:
			p.Report.Fail(i, item.Name(), err)
			return nil
		}
		return errs.InFile(item.Name(), err)
	})
	if err != nil {
		return err
	}
	if err := cmp.Or(p.claims.check(), p.claims.checkTrees(p.Stores)); err != nil {
		return err
	}
	if err := p.CheckNumbered(ctx); err != nil {
		return err
	}
	// The lock needs the memory of the claims.
	p.claims.forget(p.Destination.Has(destination.Index))
	p.FitEngine()

	if err := p.Chain.CheckConsistent(); err != nil {
		return err
	}
	// An input that was not planned might have had what a glob or a stage is looking for.
	if scope.Only != nil || len(p.Report.Failures()) > 0 {
		return nil
	}
	return cmp.Or(p.UnusedGlob(), p.Chain.CheckUsed())
}

// CheckNumbered refuses a template with {index} that would leave files of an earlier run among the outputs.
func (p *Plan) CheckNumbered(ctx context.Context) error {
	return p.Guard.CheckNumbered(ctx, replace.Numbered{
		IsInput: func(identity string) bool { return p.claims.inputs[identity] != "" },
		Outputs: func(yield func(string, []string) bool) {
			for i := range p.Items {
				if item := &p.Items[i]; item.Planned && !yield(item.Origin().Below, item.Paths) {
					return
				}
			}
		},
	})
}

// sample shows the stages an input of another shard, so that this one can tell if its own are of another kind.
// Any error is for that shard to report.
func (p *Plan) sample(ctx context.Context, in *inputs.Input) {
	s, err := p.Open(ctx, in)
	if err != nil {
		return
	}
	defer s.Close()
	d, err := p.LoadParts(s)
	if err != nil {
		return
	}
	for _, part := range d.Parts() {
		if choices, err := p.Chain.Run(ctx, p.Opener, part, nil); err == nil {
			p.Chain.Remember(part.Name(), choices)
		}
	}
}

// planInput fills in an item, and returns the paths that its outputs write or remove.
func (p *Plan) planInput(ctx context.Context, item *Item, scope Scope) ([]replace.File, error) {
	s, err := p.Open(ctx, item.Input)
	if err != nil {
		if p.KeepGoing && p.Inputs > 1 {
			p.protectUnread(ctx, item.Input)
		}
		return nil, err
	}
	planned := Item{Input: item.Input, Planned: true, Portion: 1, fingerprint: s.Fingerprint(), Memory: memoryFor(s)}
	files, err := p.planSource(ctx, &planned, s, scope)
	for _, in := range s.Opened() {
		p.Protect(in.Name(), in.Entry())
	}
	if err == nil && (p.Inputs == 1 || s.Piped()) {
		planned.kept = s
	} else {
		s.Close()
	}
	if err == nil {
		*item = planned
	}
	return files, err
}

func (p *Plan) planSource(ctx context.Context, item *Item, s *inputs.Source, scope Scope) ([]replace.File, error) {
	if err := p.checkSurveyed(s); err != nil {
		return nil, err
	}
	d, err := p.LoadParts(s)
	if err != nil {
		return nil, err
	}
	held := p.HeldBytes(d)
	if err := p.Budget.Hold(budget.Need{ForInput: held, Count: len(d.Tensors), What: "tensors"}); err != nil {
		return nil, err
	}
	item.Memory += held

	parts := d.Parts()
	traces := make([]*trace, len(parts))
	choices := make([]chain.Choices, len(parts))
	for i, part := range parts {
		var observe chain.Observer
		if scope.Summary != nil {
			traces[i] = newTrace(part)
			observe = traces[i].note
		}
		if choices[i], err = p.Chain.Run(ctx, p.Opener, part, observe); err != nil {
			return nil, err
		}
	}

	draft := &Draft{Item: item, Group: &outputs.Group{Dataset: d, Session: p.Engine.NewForecast(), DryRun: true}}
	if err := p.Arrange(ctx, draft.Group); err != nil {
		return nil, p.explainEmpty(d, err)
	}
	if err := p.forecast(ctx, draft); err != nil {
		return nil, err
	}
	if scope.Inspect != nil {
		if err := scope.Inspect(draft); err != nil {
			return nil, err
		}
	}
	files, err := p.checkExisting(ctx, item, draft.Group)
	if err != nil {
		return nil, err
	}
	for i, part := range parts {
		p.Chain.Remember(part.Name(), choices[i])
		if scope.Summary != nil {
			scope.Summary.add(traces[i].describe(draft, i))
		}
	}
	return files, nil
}

// explainEmpty reports the glob that matched nothing, in place of the error of a format that was left with no tensor.
// A table's error says so by itself.
func (p *Plan) explainEmpty(d *inputs.Dataset, err error) error {
	isEmpty := !slices.ContainsFunc(d.Parts(), func(part *inputs.Dataset) bool { return len(part.Tensors) > 0 })
	if unused := p.UnusedGlob(); isEmpty && unused != nil && d.Files[0].Table == nil {
		return errs.InvalidIn(d.Name(), errors.Unwrap(unused))
	}
	return err
}

// forecast has the engine plan the passes of each file, and fills in the item's outputs and figures.
func (p *Plan) forecast(ctx context.Context, draft *Draft) error {
	item, g := draft.Item, draft.Group
	draft.Passes = map[string]int{}
	for _, file := range g.Files {
		file, err := file.LaidOut(ctx, g.Session)
		if err != nil {
			return err
		}
		size, err := file.Forecast(ctx, draft.Passes)
		if err != nil {
			return err
		}
		draft.Sizes = append(draft.Sizes, size)
		item.OutputSize += size
		item.Memory += file.Layout.Memory
		item.WriterMemory = max(item.WriterMemory, file.Layout.Memory)
		item.SingleTensor = file.Format.SingleTensor
		item.Trees = file.Format.IsTree()
	}
	item.Paths = g.Paths()
	item.Digest = p.DigestOf(g.Source, item.Paths)
	item.Closing = g.Closing
	item.AlsoLocks = g.AlsoLocks
	item.Work = g.Session.Forecast()
	item.Work.Passes = 0
	for _, count := range draft.Passes {
		item.Work.Passes = max(item.Work.Passes, count)
	}

	need := budget.Need{Count: len(item.Paths), What: "outputs"}
	for _, path := range item.Paths[min(1, len(item.Paths)):] { // holdInputs has counted the first
		need.Lasting += budget.OfPath(path)
	}
	return p.Budget.Hold(need)
}

// checkExisting looks at what a group would replace. It finds the outputs up to date, or else checks that nothing is lost.
// It returns the paths that are written or removed.
func (p *Plan) checkExisting(ctx context.Context, item *Item, g *outputs.Group) ([]replace.File, error) {
	files := outputs.Targets(g.Files)
	if err := p.Guard.Look(ctx, files); err != nil {
		return nil, err
	}
	maySkip := p.Finishing || p.MayResume()
	if maySkip && replace.AreMadeFrom(item.Digest, files) {
		// The files are right, but others may have come beside them.
		obsolete, err := g.CheckFolder(ctx)
		item.UpToDate = len(obsolete) == 0
		return append(files, obsolete...), err
	}
	// Until the pieces are known, the files of this very plan cannot be told from those of another.
	if (maySkip || p.InCluster()) && len(g.Files) > 0 && p.PiecesMayChange(g, g.Files[0].Format) {
		return files, nil
	}

	obsolete, err := p.Guard.Check(ctx, g.Source, &g.Rules, files, item.Digest)
	if err == nil && g.Closing != nil {
		var closing replace.File
		closing, err = g.Closing.Check(ctx, p.Guard, g.Source)
		if g.Closing.First {
			files = append(files, closing)
		}
	}
	return append(files, obsolete...), err
}

// Package plan checks a whole job against the headers of its inputs before anything is written.
//
// For each input it runs the stages, lays out the outputs, and has the engine forecast their passes. It then keeps only
// an Item, so that a plan can hold a million inputs. Package execute opens each input again and repeats the first two steps.
package plan

import (
	"context"

	"github.com/tproc/tproc/internal/budget"
	"github.com/tproc/tproc/internal/chain"
	"github.com/tproc/tproc/internal/destination"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/filesets"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/replace"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/formats"
)

// Plan is what a run will do.
type Plan struct {
	// Arranger has the job, its resources, and what opens an input and lays out its outputs.
	*outputs.Arranger
	// Items has one entry for each input, in order.
	Items []Item

	claims  claims
	surveys surveys
}

// Item is the plan for one input.
type Item struct {
	*inputs.Input
	// Planned is false for an input that has failed, or that was left to another shard. No other field is then set.
	Planned bool
	// Paths are those of the outputs, and Digest stands for their content.
	Paths  []string
	Digest label.Digest
	// SingleTensor is set if the outputs are in a format that is so, and therefore have sidecars if they are quantized.
	SingleTensor bool
	Trees        bool // the outputs are folders of files
	Closing      *outputs.Closing
	AlsoLocks    string // see outputs.Group

	// UpToDate is set if the outputs are there already, and need not be made.
	UpToDate bool
	// Portion is how much of the work falls to this run, from 0 to 1.
	Portion float64
	// Work is the engine's forecast, in which Passes is the most over any tensor.
	Work       engine.Forecast
	OutputSize int64
	// Memory is the most of the formats' share of the budget that the input takes while it is processed.
	Memory int64
	// WriterMemory is the part of it that one writer takes. A writer that needs more than its share runs alone.
	WriterMemory int64

	fingerprint uint64
	kept        *inputs.Source // left open if opening it again would cost much, or not work
}

// Wanted reports whether this run has work to do on the input.
func (i *Item) Wanted() bool { return i.Planned && !i.UpToDate && i.Portion > 0 }

// New finds the inputs of a job and its destination. The plan is empty until Check has filled it in. The caller closes it.
func New(ctx context.Context, env job.Env, stages *chain.Chain) (*Plan, error) {
	opener, err := inputs.NewOpener(env, stages, filesets.Readers())
	if err != nil {
		return nil, err
	}
	finder := inputs.Finder{Opener: opener}
	if opener.Destination, err = destination.Find(ctx, env, finder.ReadsMany); err != nil {
		return nil, err
	}
	all, err := finder.Find(ctx)
	if err != nil {
		return nil, err
	}
	env.Budget.SetInputs(len(all))
	env.Budget.ShareAmongInputs()
	if err := holdInputs(env.Budget, opener.Destination, all); err != nil {
		return nil, err
	}

	p := &Plan{Items: make([]Item, len(all)), claims: newClaims(), Arranger: &outputs.Arranger{
		Opener:   opener,
		Chain:    stages,
		Guard:    replace.NewGuard(env, opener.Destination, all, filesets.Checks()),
		Settings: outputs.SettingsOf(env),
		Inputs:   len(all),
		Sets:     filesets.Writers(),
	}}
	for i, in := range all {
		p.Items[i].Input = in
	}
	return p, nil
}

// Reopen opens a planned input for its work, and fails if it has changed since. The caller closes the source.
func (p *Plan) Reopen(ctx context.Context, item *Item) (s *inputs.Source, err error) {
	s, item.kept = item.kept, nil
	if s == nil {
		if s, err = p.Open(ctx, item.Input); err != nil {
			return nil, err
		}
	}
	if s.Fingerprint() != item.fingerprint {
		s.Close()
		return nil, store.ErrChanged
	}
	return s, nil
}

// memoryFor estimates what reading a source takes of the formats' share of the budget.
func memoryFor(s *inputs.Source) int64 { return 64<<10 + 2*s.Size() }

// CloseInputs closes those that were left open.
func (p *Plan) CloseInputs() {
	for i := range p.Items {
		if item := &p.Items[i]; item.kept != nil {
			item.kept.Close()
			item.kept = nil
		}
	}
}

// Workload is what some inputs take. Passes and Scratch are the most that any of them takes.
type Workload struct {
	engine.Forecast
	OutputSize int64
	Inputs     int
}

// Remaining sums the work that falls to this run.
func (p *Plan) Remaining() (total Workload) {
	for i := range p.Items {
		item := &p.Items[i]
		if !item.Wanted() {
			continue
		}
		portion := func(bytes int64) int64 { return int64(float64(bytes) * item.Portion) }
		total.Read += portion(item.Work.Read)
		total.Written += portion(item.Work.Written)
		total.OutputSize += portion(item.OutputSize)
		total.Passes = max(total.Passes, item.Work.Passes)
		total.Scratch = max(total.Scratch, item.Work.Scratch)
		total.Inputs++
	}
	if total.Inputs > 0 {
		total.Read += p.surveys.work.Read
		total.Passes += p.surveys.work.Passes
	}
	return total
}

// MayResume reports whether outputs that are up to date are left alone.
func (p *Plan) MayResume() bool { return p.Resume && !p.Settings.Opaque }

// holdInputs makes room in the budget for the items, with one output each, before any file is opened.
func holdInputs(memory *budget.Budget, to *destination.Destination, all []*inputs.Input) error {
	need := budget.Need{What: "files"}
	lastFolder := ""
	for _, in := range all {
		// The inputs of one folder come together.
		if folder := to.FolderFor(destination.Naming{Below: in.Origin().Below, Index: in.Index}); folder != lastFolder {
			need.Lasting += budget.PerFolder
			lastFolder = folder
		}
		need.Lasting += budget.PerInput + budget.OfPath(to.Path+in.Matches[0].Below)
		need.Count += len(in.Matches)
		for _, m := range in.Matches {
			need.Lasting += budget.OfPath(m.Path)
			switch f := formats.ByExtension(m.Path); {
			case len(in.Matches) == 1:
			case f != nil && f.Indexed:
				need.Lasting += budget.PerJoinedIndex
			default:
				need.Lasting += budget.PerJoinedFile
			}
		}
	}
	return memory.Hold(need)
}

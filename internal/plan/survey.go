package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/tproc/tproc/internal/budget"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/label"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/store"
)

// This file runs the surveys of stages that measure all the inputs before they change any. See runner.Survey.

// surveys is what the plan keeps of them.
type surveys struct {
	stages       []int    // their positions in the chain
	fingerprints []uint64 // of the inputs, which must be the same when they are measured and when they are written
	work         engine.Forecast
}

// planSurveys forecasts the surveys from the headers of all the inputs, those of other shards too.
func (p *Plan) planSurveys(ctx context.Context) error {
	stages := p.Chain.Surveying()
	if len(stages) == 0 || len(p.Items) < 2 {
		return nil
	}
	p.surveys = surveys{stages: stages, fingerprints: make([]uint64, len(p.Items))}
	digests := make([]label.Digest, len(p.Items))
	for _, stage := range stages {
		forecast := p.Engine.NewForecast()
		err := p.eachSource(ctx, func(s *inputs.Source) error {
			if slices.ContainsFunc(s.Opened(), store.OpenInput.Piped) {
				return errs.Invalidf("across reads each input twice, which a pipe does not allow; save it to a file, or join the inputs")
			}
			p.surveys.fingerprints[s.Index] = s.Fingerprint()
			err := p.survey(ctx, s, stage, forecast)
			digests[s.Index] = p.DigestOf(s, nil)
			return err
		})
		if err != nil {
			return err
		}
		lasting, forInput := p.Chain.Conclude(stage)
		need := budget.Need{Lasting: lasting + forInput*int64(p.FilesAtOnce()), Count: len(p.Items), What: "files and their scales"}
		if err := p.Budget.Hold(need); err != nil {
			return err
		}
		p.surveys.work.Passes++
		p.surveys.work.Read += forecast.Forecast().Read
	}
	// Every output depends on every input, so a change to one leaves none up to date.
	for _, digest := range digests {
		p.Settings.Digest = label.Hash(append(p.Settings.Digest[:], digest[:]...))
	}
	if p.IsShard() {
		p.Report.Notice("with across, each shard reads all the inputs to measure them; like takes the scales of an earlier output without that")
	}
	return nil
}

// RunSurveys measures the inputs for the stages that need it. It must be called before any output is made.
func (p *Plan) RunSurveys(ctx context.Context) error {
	if p.Remaining().Inputs == 0 {
		return nil
	}
	// As in writing, many small inputs are read side by side, and large ones two at a time.
	share := p.Budget.Formats
	memory := semaphore.NewWeighted(share)
	for _, stage := range p.surveys.stages {
		err := p.eachSource(ctx, func(s *inputs.Source) error {
			if err := p.checkSurveyed(s); err != nil {
				return err
			}
			weight := min(memoryFor(s), share/2)
			if err := memory.Acquire(ctx, weight); err != nil {
				return err
			}
			defer memory.Release(weight)
			session := p.Engine.NewSession(p.Scratch)
			defer func() { _ = session.Close() }() // scratch space holds nothing that is still needed
			err := p.survey(ctx, s, stage, session)
			if changed := s.Verify(); changed != nil && ctx.Err() == nil {
				return changed
			}
			return err
		})
		if err != nil {
			return err
		}
		p.Chain.Conclude(stage)
	}
	return nil
}

// eachSource opens every input for a survey. It stops at the first failure, even under KeepGoing.
func (p *Plan) eachSource(ctx context.Context, do func(*inputs.Source) error) error {
	visit := func(i int) error {
		s, err := p.Open(ctx, p.Items[i].Input)
		if err == nil {
			err = do(s)
			s.Close()
		}
		return errs.InFile(p.Items[i].Name(), err)
	}
	// The first input goes alone, so that the others are compared with it, whichever is opened next.
	err := visit(0)
	if err == nil {
		err = parallel.ForEach(ctx, len(p.Items)-1, p.FilesAtOnce(), func(i int) error { return visit(i + 1) })
	}
	if failure, ok := errors.AsType[*errs.Error](err); ok && p.KeepGoing && ctx.Err() == nil {
		failure.Err = fmt.Errorf("%w; with across, every output depends on this input, so the run cannot keep going", failure.Err)
	}
	return err
}

// survey shows an input to the stage at a position in the chain.
func (p *Plan) survey(ctx context.Context, s *inputs.Source, stage int, session *engine.Session) error {
	d, err := p.LoadParts(s)
	if err != nil {
		return err
	}
	if err := p.Budget.Hold(budget.Need{ForInput: p.HeldBytes(d), Count: len(d.Tensors), What: "tensors"}); err != nil {
		return err
	}
	if parts := d.Parts(); len(parts) > 1 || parts[0].Placeholders {
		return errs.Invalidf("across is for files of rows, and this is a model; leave across out")
	}
	return p.Chain.Survey(ctx, p.Opener, d.Parts()[0], stage, session)
}

// checkSurveyed fails if an input has changed since the surveys were planned.
func (p *Plan) checkSurveyed(s *inputs.Source) error {
	if p.surveys.stages != nil && s.Fingerprint() != p.surveys.fingerprints[s.Index] {
		return store.ErrChanged
	}
	return nil
}

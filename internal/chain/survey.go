package chain

import (
	"cmp"
	"context"
	"errors"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/tensor"
)

// Surveying gives the positions of the stages that have a runner.Survey.
func (c *Chain) Surveying() (positions []int) {
	for i, stage := range c.stages {
		if stage.Survey() != nil {
			positions = append(positions, i)
		}
	}
	return positions
}

// Survey has the stage at a position measure a dataset, as the stages before it leave that.
func (c *Chain) Survey(ctx context.Context, opener *inputs.Opener, d *inputs.Dataset, position int, session *engine.Session) error {
	step := newStep(ctx, opener, d)
	if _, err := run(c.stages[:position], step, d, nil); err != nil {
		return err
	}
	// An error in reading comes from the file or from an earlier stage, and must not be blamed on this one.
	var reading error
	step.Measure = func(a engine.Array, block tensor.Shape) (low, high []float32, _ error) {
		low, high, reading = session.Ranges(ctx, a, block)
		return low, high, reading
	}
	_, err := run(c.stages[position:position+1], step, d, nil)
	if located, ok := errors.AsType[*errs.Error](err); ok {
		// A fault in the values has been located once already, by Step.Fault.
		if fault, ok := errors.AsType[*errs.Error](located.Err); ok && fault.Stage != "" {
			err = fault
		}
	}
	return cmp.Or(reading, err)
}

// Conclude ends the survey of the stage at a position, and returns its runner.Survey.Bytes.
func (c *Chain) Conclude(position int) (lasting, forInput int64) {
	survey := c.stages[position].Survey()
	survey.Conclude()
	return survey.Bytes()
}

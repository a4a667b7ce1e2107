package pipeline

import (
	"cmp"
	"context"

	"github.com/tproc/tproc/internal/cluster"
	"github.com/tproc/tproc/internal/plan"
)

// Plan checks the pipeline against the headers of all inputs and says what Run would do. It writes nothing.
func (p *Pipeline) Plan(ctx context.Context, options Options) (*Forecast, error) {
	options.KeepGoing = false
	env, stages, err := start(p.job(options))
	if err != nil {
		return nil, err
	}
	defer func() { _ = env.Close() }() // nothing was written
	planned, err := plan.New(ctx, env, stages)
	if err != nil {
		return nil, err
	}
	defer planned.CloseInputs()
	var summary plan.Summary
	if err := summarize(ctx, planned, &summary); err != nil {
		return nil, err
	}

	work := planned.Remaining()
	forecast := &Forecast{
		Passes:       work.Passes,
		BytesRead:    work.Read,
		BytesWritten: work.OutputSize,
		Scratch:      work.Scratch,
		Memory:       cmp.Or(p.Memory, DefaultMemory),
		Threads:      env.Engine.Threads(),
		Notices:      env.Report.Notices(),
	}
	for _, kind := range summary.Kinds() {
		forecast.Files = append(forecast.Files, fileForecast(kind))
	}
	return forecast, nil
}

func summarize(ctx context.Context, planned *plan.Plan, summary *plan.Summary) error {
	if !planned.IsShard() {
		return planned.Check(ctx, plan.Scope{Summary: summary})
	}
	divided, err := cluster.Check(ctx, planned, summary)
	if err == nil {
		divided.Explain()
	}
	return err
}

func fileForecast(kind *plan.Kind) FileForecast {
	file := FileForecast{Input: kind.Input, Outputs: kind.Outputs, Count: kind.Count}
	for _, history := range kind.Tensors {
		tensor := TensorForecast{Passes: history.Passes}
		for _, state := range history.States {
			tensor.States = append(tensor.States, State(state))
		}
		file.Tensors = append(file.Tensors, tensor)
	}
	return file
}

package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tproc/tproc/pipeline"
)

func planCommand(c *console) *cobra.Command {
	l := &launcher{console: c}
	return l.fileCommand(l.plan, &cobra.Command{
		Use:   "plan FILE",
		Short: "Show what a pipeline would do, and write nothing",
		Long: `Check a pipeline against its inputs' headers. Show each tensor's type and shape
after each stage, and the passes, bytes, memory and scratch space of the run.
Tensors that differ only in the numbers in their names are shown once.`,
		Example: `  tproc plan pipeline.yaml
  tproc plan pipeline.yaml --memory 64MiB --json`,
	})
}

func (l *launcher) plan(ctx context.Context, p *pipeline.Pipeline) error {
	l.dataOnStdout = false
	forecast, err := p.Plan(ctx, l.options)
	if err != nil {
		return err
	}
	if l.json {
		return l.printJSON(forecast)
	}
	if err := l.print(renderForecast(forecast, painter(l.stdout))); err != nil {
		return err
	}
	l.notices(forecast.Notices)
	return nil
}

func renderForecast(forecast *pipeline.Forecast, paint paint) string {
	var out strings.Builder
	var before, after int64
	for _, file := range forecast.Files {
		title := file.Input + " -> " + describeOutputs(file.Outputs)
		if file.Count > 1 {
			title += fmt.Sprintf(" (and %d more like it)", file.Count-1)
		}
		out.WriteString(paint(bold, safe(title)) + "\n" + tensorTable(file.Tensors).render(paint) + "\n")
		for _, tensor := range file.Tensors {
			before += int64(file.Count) * tensor.States[0].Bytes
			after += int64(file.Count) * tensor.States[len(tensor.States)-1].Bytes
		}
	}
	sizes := formatBytes(before) + " -> " + formatBytes(after)
	if before > 0 {
		sizes += fmt.Sprintf(" (%.1f%%)", 100*float64(after)/float64(before))
	}
	var totals table
	totals.add(plain, "size", sizes)
	totals.add(plain, "passes", strconv.Itoa(forecast.Passes))
	totals.add(plain, "read", formatBytes(forecast.BytesRead))
	totals.add(plain, "written", formatBytes(forecast.BytesWritten))
	totals.add(plain, "scratch", formatBytes(forecast.Scratch))
	totals.add(plain, "memory", "at most "+formatBytes(forecast.Memory))
	totals.add(plain, "threads", strconv.Itoa(forecast.Threads))
	return out.String() + totals.render(paint)
}

func tensorTable(tensors []pipeline.TensorForecast) *table {
	t := &table{
		header: []string{"tensor", "count", "stage", "type", "shape", "size", "quantization"},
		right:  []int{1, 5},
		indent: "  ",
	}
	for _, group := range foldLayers(tensors, forecastRowKey) {
		previous := ""
		for i, state := range group[0].States {
			names := make([]string, len(group))
			for member, tensor := range group {
				names[member] = tensor.States[i].Name
			}
			name := foldedName(names)
			stage := state.Stage
			count := ""
			if i == 0 {
				stage = "input"
				if len(group) > 1 {
					count = strconv.Itoa(len(group))
				}
			}
			if name == previous {
				name = ""
			} else {
				previous = name
			}
			t.add(plain, name, count, stage, state.Type.String(), state.Shape.String(), formatBytes(state.Bytes), state.Quantization)
		}
	}
	return t
}

// forecastRowKey returns a key that is equal for tensors that go through the same states and whose names differ only in
// their numbers.
func forecastRowKey(tensor pipeline.TensorForecast) string {
	var key strings.Builder
	for _, state := range tensor.States {
		fmt.Fprintf(&key, "%q %s %s %s %s\n", withoutNumbers(state.Name), state.Stage, state.Type, state.Shape, state.Quantization)
	}
	return key.String()
}

package main

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tproc/tproc/internal/analysis"
	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/must"
)

func TestStatsFitTheTerminal(t *testing.T) {
	j := job.Job{Input: job.Input{Paths: []string{"../../examples/data/weights.npz"}}}
	inputs := must.Get(catalog.Find(t.Context(), j))
	defer inputs.Close()
	tensors, _, err := analysis.Stats(t.Context(), inputs, defaultBins)
	if err != nil {
		t.Fatal(err)
	}
	tensors[1].NaN = 77777
	unpainted := func(_ style, text string) string { return text }
	for width := 60; width <= 140; width += 10 {
		table, dropped := statsTable(tensors, width)
		text := table.render(unpainted)
		if !strings.Contains(text, "2.weight") || !strings.Contains(text, "77777") || strings.Contains(text, "inf") ||
			strings.Contains(text, "shape") != (dropped == nil) || width >= 120 && dropped != nil {
			t.Errorf("%d columns, without %q:\n%s", width, dropped, text)
		}
		for line := range strings.SplitSeq(text+renderOne(tensors[0], width, unpainted), "\n") {
			if utf8.RuneCountInString(line) > width && !strings.Contains(line, "weights.npz") {
				t.Errorf("%q is wider than %d", line, width)
			}
		}
	}
}

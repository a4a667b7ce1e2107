package pipeline

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestPlanPastTheBudgetIsRefused(t *testing.T) {
	y := newYard(t)
	y.writeFloats("in.npy", 30_000, 1)
	many := Input{Paths: make([]string, 60_000)}
	for i := range many.Paths {
		many.Paths[i] = "in.npy"
	}
	for want, p := range map[string]Pipeline{
		"60000 files":   {Input: many, Output: Output{Path: "out/{index}.npy"}},
		"30000 outputs": {Input: from("in.npy"), Output: Output{Path: "out/x.npy", Split: Split{Rows: 1}}},
	} {
		p.Memory = LeastMemory
		if _, err := y.run(p, Options{}); !errors.Is(err, ErrInvalid) || !strings.Contains(fmt.Sprint(err), want) ||
			len(y.outputs()) > 0 {
			t.Errorf("%s: %v", want, err)
		}
	}
}

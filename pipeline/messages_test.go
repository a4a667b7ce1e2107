package pipeline

import (
	"errors"
	"strings"
	"testing"

	"github.com/tproc/tproc/stages"
)

func TestGoCallersGetAdvice(t *testing.T) {
	for want, stage := range map[string]*stages.Quantize{
		"fp8-dynamic, fp8-block, w8a8, w8a16, w4a16": {Scheme: "w4a17"},
		`as "*.down_proj.weight" does`:               {Scheme: "w4a16", Scope: stages.Scope{Skip: []string{"*.down_proj"}}},
		"skip removes all that only matches":         {Scheme: "w4a16", Scope: stages.Scope{Only: []string{"*.mlp.*"}, Skip: []string{"*_proj.*"}}},
	} {
		p := Pipeline{
			Input:  Input{Paths: []string{"../examples/data/tiny-llama"}},
			Output: Output{Path: t.TempDir()},
			Stages: []stages.Stage{stage},
		}
		_, err := p.Run(t.Context(), Options{NoSync: true})
		if !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

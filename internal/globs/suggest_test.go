package globs

import (
	"strconv"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

func TestUnusedSuggestsFromTheNames(t *testing.T) {
	names := []string{
		"model.layers.10.mlp.gate_proj.weight", "model.layers.1.mlp.down_proj.bias", "model.layers.1.mlp.down_proj.weight",
		"model.layers.1.mlp.gate.weight", "lm_head.weight", "encoder/dense/kernel",
	}
	for typed, want := range map[string]string{
		"*.down_proj":     "*.down_proj.weight",
		"down_proj":       "*.down_proj.weight",
		"down_proj.bias":  "*.down_proj.bias",
		"{up,down}_proj":  "*.{up,down}_proj.weight",
		"lm_head":         "lm_head.weight",
		"gate":            "*.gate.weight",
		"layers.1":        "*.layers.1.*",
		"model.layers.1":  "model.layers.1.*",
		"model.layers.1.": "model.layers.1.*",
		"kernel":          "*kernel",
		`re:.*mlp\.gate$`: "*mlp.gate.weight",
		"re:[$]":          "",
		"q_proj":          "",
		"e":               "",
		"":                "",
	} {
		set := must.Get(New([]string{typed}))
		for _, name := range names {
			set.Match(name)
		}
		advice := "tproc inspect lists their names"
		if want != "" {
			advice = "as " + strconv.Quote(want) + " does"
		}
		if err := set.Unused("skip"); err == nil || !strings.HasSuffix(err.Error(), advice) {
			t.Errorf("%q: got %v, want %s", typed, err, advice)
		}
	}
}

package spec_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/pipeline/spec"
	"github.com/tproc/tproc/stages"
)

func FuzzParseStage(f *testing.F) {
	kinds := stages.Kinds()
	for i, kind := range kinds {
		f.Add(uint8(i), kind.Example)
		f.Add(uint8(i), strings.Trim(kind.Example, `{}[]"`))
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		name := kinds[int(which)%len(kinds)].New().Name()
		stage, err := spec.ParseStage(name, text)
		if err == nil && stage.Name() != name {
			t.Fatalf("--%s %q gave the stage %s", name, text, stage.Name())
		}
		if err != nil && (!errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), "--"+name)) {
			t.Fatalf("--%s %q: the error does not blame the flag: %v", name, text, err)
		}
	})
}

package spec_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/pipeline/spec"
	"github.com/tproc/tproc/stages"
)

func TestPublishedSchemaIsCurrent(t *testing.T) {
	published := strings.ReplaceAll(string(must.Get(os.ReadFile("../../docs/pipeline.schema.json"))), "\r\n", "\n")
	if published != string(must.Get(spec.Schema())) {
		t.Error("docs/pipeline.schema.json is out of date; run make generate")
	}
}

func TestSchemaJudgesPipelines(t *testing.T) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(must.Get(spec.Schema()), &schema); err != nil {
		t.Fatal(err)
	}
	resolved := must.Get(schema.Resolve(nil))
	validate := func(text string) error {
		var document map[string]any
		if err := yaml.Load([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		return resolved.Validate(document)
	}
	good := []string{sample, "stages: [quantize: q4_k_m, cast: '${type}', reverse: -1, slice: [:10, 3]]"}
	for _, kind := range stages.Kinds() {
		good = append(good, "stages:\n- "+kind.New().Name()+": "+kind.Example)
	}
	for _, path := range must.Get(filepath.Glob("../../examples/*/pipeline.yaml")) {
		good = append(good, string(must.Get(os.ReadFile(path))))
	}
	for _, text := range good {
		if err := validate(text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, text := range []string{
		"ouput: a", "memory: much", "input: {format: csv}", "stages: [tranpose]", "stages: [cast: flaot16]",
		"stages: [reverse: {axis: 0}]", "stages: [reverse: 1.5]", "stages: [{cast: f16, reverse: 0}]",
	} {
		if validate(text) == nil {
			t.Errorf("%q passes", text)
		}
	}
}

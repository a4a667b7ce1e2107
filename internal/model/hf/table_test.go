package hf

import (
	"slices"
	"strings"
	"testing"
)

func TestEveryRowOfTheTableIsUsable(t *testing.T) {
	takeable := []role{linearRole, optionalRole, headRole}
	for _, line := range table() {
		a := line.architecture()
		for _, modelType := range a.Types {
			if !slices.Contains(architecturesOf(modelType), a) {
				t.Errorf("%s is not found", modelType)
			}
		}
		for each, patterns := range a.Layers {
			if slices.Contains(takeable, each) == (obstacles[each] != "") {
				t.Errorf("%s has layers of the unknown role %s", a.Types[0], each)
			}
			for _, pattern := range expand(patterns) {
				for _, name := range a.rename(pattern) {
					if a.layers[name].role != each || strings.Count(name, "#") != strings.Count(pattern, "#") {
						t.Errorf("%s: the %s layer %s is also named %s, which is %s", a.Types[0], each, pattern, name, a.layers[name].role)
					}
				}
			}
		}
	}
}

package hf

import (
	"bytes"
	_ "embed" // for the table
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tproc/tproc/internal/pyjson"
)

// tableText has a row on each line. `make architectures` derives it from transformers.
//
//go:embed architectures.jsonl
var tableText []byte

// row is what transformers does with the checkpoints of some model types.
// Its patterns are the names of modules, with # for a number, and a.{b,c} for a.b and a.c.
type row struct {
	Types []string
	// Submodels has the model types of each nested config, such as text_config, that the row was derived with.
	Submodels map[string][]string
	Layers    map[role][]string
	// Towers are the components of names that put a module in the image or audio side of a model.
	Towers []string
	// Renames replace the start of a layer's name. Each that applies gives the name that some class or version has for it.
	Renames [][2]string
	// Unstored are the linear layers that a loaded model may have and its checkpoint may not, such as a tied head.
	Unstored []string
	// Float32 are the tensors that transformers loads as float32, whatever the type of the others.
	Float32 []string
	Stacks  []stack
	Limits  []limit
	// CallsSubmodels is set if users call a part of the model by itself, as generate does with an encoder.
	CallsSubmodels bool
}

// limit says that a loader fails on a model of some schemes, if some layers are in one state.
type limit struct {
	Runtime Runtime
	State   state
	Schemes []string
	Layers  []string
}

type state string

const (
	plainState     state = "plain"
	quantizedState state = "quantized"
)

// tableLine is a row that is parsed when it is first needed, since a run needs few.
type tableLine struct {
	text         []byte
	architecture func() *architecture
}

var table = sync.OnceValue(func() (lines []tableLine) {
	for text := range bytes.Lines(tableText) {
		parse := func() *architecture {
			var r row
			if err := json.Unmarshal(text, &r); err != nil {
				panic(fmt.Sprintf("the table of architectures is damaged: %v", err))
			}
			return newArchitecture(r)
		}
		lines = append(lines, tableLine{text, sync.OnceValue(parse)})
	}
	return lines
})

// architecturesOf gives the rows of a model type. A type that is made of other models may have several.
func architecturesOf(modelType string) (found []*architecture) {
	quoted := pyjson.Encode(modelType)
	for _, line := range table() {
		types, _, _ := bytes.Cut(line.text, []byte("]")) // they come first
		if bytes.Contains(types, quoted) && slices.Contains(line.architecture().Types, modelType) {
			found = append(found, line.architecture())
		}
	}
	return found
}

// expand turns each a.{b,c} into a.b and a.c.
func expand(patterns []string) (single []string) {
	for _, p := range patterns {
		parent, choices, grouped := strings.Cut(p, "{")
		if !grouped {
			single = append(single, p)
			continue
		}
		for last := range strings.SplitSeq(strings.TrimSuffix(choices, "}"), ",") {
			single = append(single, parent+last)
		}
	}
	return single
}

package hf

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/tensor"
)

// checkSizes refuses settings that do not fit the tensors, for the two sizes that are most often changed.
// A size is checked only if the old config and the old tensors agreed on it.
func (m *Model) checkSizes(old *Config, change Change) error {
	var before, after sizes
	for _, t := range change.Before {
		before.add(m, t.Name, shapeOf(t))
	}
	for _, t := range change.After {
		after.add(m, t.Name, t.Shape())
	}
	oldKeys, _ := old.textKeys()
	if err := m.checkVocabulary(pyjson.Get[int64](oldKeys, "vocab_size"), before, after); err != nil {
		return err
	}
	if count := pyjson.Get[int64](oldKeys, "num_hidden_layers"); count > 0 && before.blocks() == count && len(before.numbers) == 1 {
		return m.checkBlocks(count, after.blocks())
	}
	return nil
}

func (m *Model) checkVocabulary(oldSize int64, before, after sizes) error {
	keys, path := m.config.textKeys()
	size := pyjson.Get[int64](keys, "vocab_size")
	for _, name := range slices.Sorted(maps.Keys(after.rows)) {
		if oldSize > 0 && before.rows[name] == oldSize && after.rows[name] != size {
			return fmt.Errorf("tensor %q would have %d rows, and the config's %svocab_size would be %d; make them agree",
				name, after.rows[name], path, size)
		}
	}
	// The model looks these tokens up in its embeddings by itself.
	for _, key := range []string{"pad_token_id", "image_token_id", "image_token_index"} {
		if id := max(pyjson.Get[int64](keys, key), pyjson.Get[int64](m.config.keys(), key)); size <= id && id < oldSize {
			return fmt.Errorf("the config's %s is %d, past the new vocab_size; set it too", key, id)
		}
	}
	return nil
}

func (m *Model) checkBlocks(oldCount, count int64) error {
	keys, path := m.config.textKeys()
	if want := pyjson.Get[int64](keys, "num_hidden_layers"); count != want {
		return fmt.Errorf("the tensors would hold %d blocks, counting from number 0, and the config's %snum_hidden_layers would be %d; "+
			"make them agree", count, path, want)
	}
	if types := pyjson.Get[[]json.RawMessage](keys, "layer_types"); types != nil && count != oldCount && int64(len(types)) != count {
		return fmt.Errorf("the config's %slayer_types would have %d entries for %d blocks; set it too", path, len(types), count)
	}
	return nil
}

// sizes is what the tensors of a model show of its config.
type sizes struct {
	rows    map[string]int64           // of each embedding, head and bias
	numbers map[string]map[string]bool // of the blocks in each list of them, except in towers
}

func (s *sizes) add(m *Model, name string, shape tensor.Shape) {
	if s.rows == nil {
		s.rows = map[string]int64{}
		s.numbers = map[string]map[string]bool{}
	}
	pattern := patternOf(name)
	if m.towerOf(name) != "" {
		return
	}
	if strings.HasSuffix(name, "bias") && !isInBlock(pattern) {
		s.rows[name] = shape.Count() // that of a head has an entry for each token
		return
	}
	layer := m.layerOfTensor(name)
	if layer == nil || len(shape) != 2 {
		return
	}
	if isInBlock(pattern) {
		list, _, _ := strings.Cut(pattern, "#")
		if s.numbers[list] == nil {
			s.numbers[list] = map[string]bool{}
		}
		s.numbers[list][numbersOf(name)[0]] = true
	} else if layer.role == headRole || layer.role == embeddingRole && !strings.Contains(lastOf(ModuleOf(name)), "pos") {
		s.rows[name] = shape[0]
	}
}

// blocks counts the blocks from number 0 to the first that is missing.
func (s *sizes) blocks() (count int64) {
	for _, numbers := range s.numbers {
		for numbers[strconv.FormatInt(count, 10)] {
			count++
		}
	}
	return count
}

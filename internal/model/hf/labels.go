package hf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/tensor"
)

// A config can give the labels of a classifier in three keys. Transformers goes by id2label, and without it by num_labels.
const (
	labelCountKey = "num_labels"
	labelNamesKey = "id2label"
	labelIDsKey   = "label2id"
)

// classifiers are the endings of the names of the weights that have a row for each label.
var classifiers = []string{".score.weight", ".classifier.weight", ".classifier.out_proj.weight", ".classification_head.out_proj.weight"}

// labelCount is the number of labels that transformers takes from the config.
func (c *Config) labelCount() int64 {
	if names := pyjson.Get[pyjson.Object](c.keys(), labelNamesKey); len(names) > 0 {
		return int64(len(names))
	}
	if count := pyjson.Get[int64](c.keys(), labelCountKey); count > 0 {
		return count
	}
	return 2
}

// withLabelsOf makes those of the three keys that some settings leave out agree with those that they set.
// Root has the settings already.
func withLabelsOf(root, settings pyjson.Object) (pyjson.Object, error) {
	isSet := func(key string) bool { return settings.Find(key) >= 0 }
	names, count := pyjson.Get[pyjson.Object](root, labelNamesKey), pyjson.Get[int64](root, labelCountKey)
	disagree := len(names) > 0 && count > 0 && int64(len(names)) != count
	switch {
	case disagree && isSet(labelNamesKey) && isSet(labelCountKey):
		return nil, fmt.Errorf("config: num_labels is %d, and id2label has %d labels; give just one of them", count, len(names))
	case disagree && isSet(labelCountKey):
		return root.Without(labelNamesKey).Without(labelIDsKey), nil
	case disagree && isSet(labelNamesKey):
		root = root.Without(labelCountKey)
	}
	if isSet(labelNamesKey) && !isSet(labelIDsKey) && root.Find(labelIDsKey) >= 0 {
		root = root.With(labelIDsKey, pyjson.Encode(labelIDs(names)))
	}
	return root, nil
}

// labelIDs makes a label2id of an id2label.
func labelIDs(names pyjson.Object) map[string]int {
	ids := make(map[string]int, len(names))
	for _, name := range names {
		if id, err := strconv.Atoi(name.Key); err == nil {
			ids[pyjson.Get[string](pyjson.Object{name}, name.Key)] = id
		}
	}
	return ids
}

func isClassifier(name string, shape tensor.Shape) bool {
	endsWith := func(ending string) bool { return strings.HasSuffix("."+name, ending) }
	return len(shape) >= 2 && slices.ContainsFunc(classifiers, endsWith) && !isInBlock(patternOf(name))
}

// checkLabels refuses a classifier that has not one row for each label. It passes over a model in which that did not hold before.
func (m *Model) checkLabels(old *Config, change Change) error {
	if hasOneScore(m.config) {
		return nil
	}
	for _, t := range change.Before {
		if isClassifier(t.Name, t.Shape) && t.Shape[0] != old.labelCount() && !hasOneScore(old) && old.labelCount() == m.config.labelCount() {
			return nil
		}
	}
	for _, t := range change.After {
		if shape := t.Shape(); isClassifier(t.Name, shape) && shape[0] != m.config.labelCount() {
			return fmt.Errorf("tensor %q would have %d rows, and the config %d labels, so the folder would not load; "+
				"give config the key num_labels: %[2]d, or an id2label with as many", t.Name, shape[0], m.config.labelCount())
		}
	}
	return nil
}

// hasOneScore reports whether a model's classifier has one row whatever its labels, since it scores each choice by itself.
func hasOneScore(c *Config) bool {
	return slices.ContainsFunc(c.classes(), func(class string) bool { return strings.HasSuffix(class, "ForMultipleChoice") })
}

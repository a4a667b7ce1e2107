package modelfolder

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/model/hf"
)

// The mean of several models is written as the first of them would be. Each of its parts has a file from every model.

var errMeanOfAdapters = errors.New("the mean of adapters' factors is not the mean of their updates; " +
	"merge each into the base model with a weight, as in lora: {adapter: PATH, weight: 0.5}, " +
	"or to average the factors, name the adapters' weights files")

// modelsOf gives the model of each of a source's matches, or nil if one is something else.
func modelsOf(s *inputs.Source) (models []*found) {
	for _, match := range s.Matches {
		model, isModel := match.Set.(*found)
		if !isModel {
			return nil
		}
		models = append(models, model)
	}
	return models
}

func (f *found) hasAdapter() bool {
	return slices.ContainsFunc(f.sets, func(set hf.WeightSet) bool { return set.Loader == hf.PEFT })
}

// openAveraged adds to a part the same set of weights of each other model.
func (m *model) openAveraged(ctx context.Context, o *inputs.Opener, s, part *inputs.Source, first *weights) error {
	for _, other := range m.averaged {
		at := slices.IndexFunc(other.sets, func(set hf.WeightSet) bool { return set.Folder+set.Whole == first.Folder+first.Whole })
		if len(m.sets) == 1 {
			at = 0
		}
		if at < 0 || len(other.sets) != len(m.sets) {
			return errs.InvalidIn(other.origin.Path, fmt.Errorf("it has other sets of weights than %s; tproc inspect lists them", m.origin.Path))
		}
		w := other.weightsOf(other.sets[at])
		file, err := m.openSet(ctx, o, s, other, w)
		if err != nil {
			return err
		}
		part.Files = append(part.Files, file)
		if keys := hf.DifferingKeys(first.config, w.config); keys != nil {
			o.Report.Notice("the models' configs differ, and the output has the first one's values for " + errs.SomeOf(keys))
		}
	}
	return nil
}

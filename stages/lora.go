package stages

import (
	"errors"
	"fmt"
	"math"

	"github.com/tproc/tproc/internal/globs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/model/peft"
	"github.com/tproc/tproc/internal/runner"
)

// LoRA merges an adapter that PEFT has saved into the weights of its base model.
type LoRA struct {
	Adapter   Path     `yaml:"adapter" short:"yes" help:"the adapter's folder, which has its adapter_config.json"`
	Weight    *float64 `yaml:"weight" help:"a factor for the adapter's updates; 1 by default"`
	Add       []string `yaml:"add" help:"globs for the adapter's tensors that the model lacks and is to gain, such as a classifier's"`
	Tokenizer *bool    `yaml:"tokenizer" help:"false keeps the model's tokenizer even if the adapter's folder has one"`
	Scope     `yaml:",inline"`
}

// Name is "lora".
func (*LoRA) Name() string { return "lora" }

// loraBytes is the memory that planning a merge takes for each tensor, beyond what a cast takes.
const loraBytes = 1500

func (l *LoRA) define() (runner.Definition, error) {
	definition := runner.Definition{
		ForFile: l.defineFor, ExtraBytes: loraBytes, ReadsOnce: true,
		TookNothing: errors.New("it takes no tensor that the adapter changes"),
	}
	switch weight := l.weight(); {
	case l.Adapter == "" || l.Adapter == "-":
		return definition, errors.New("needs the folder of an adapter, such as {adapter: runs/adapter}")
	case math.IsNaN(weight) || math.IsInf(weight, 0):
		return definition, fmt.Errorf("weight is %v; give a finite number", weight)
	}
	_, err := globs.New(l.Add)
	return definition, err
}

func (l *LoRA) weight() float64 {
	if l.Weight == nil {
		return 1
	}
	return *l.Weight
}

func (l *LoRA) defineFor(step *runner.Step) (runner.Definition, error) {
	merger := &loraMerger{LoRA: l, Merge: &peft.Merge{}}
	// The small modules of a sentence-transformers model are no part of what was adapted.
	if !step.File.KeepsPlain {
		if err := merger.plan(step); err != nil {
			return runner.Definition{}, err
		}
	}
	changes := func(t *lazy.Tensor) bool {
		_, found := merger.Changes[t.Name]
		return found
	}
	return runner.Definition{ApplyToAll: merger.apply, Concerns: changes, IgnoresAxes: true}, nil
}

// loraMerger merges an adapter into one model.
type loraMerger struct {
	*LoRA
	*peft.Merge
	remote bool // the adapter is in an object store
}

func (m *loraMerger) plan(step *runner.Step) error {
	folder, err := openAdapter(step, string(m.Adapter))
	if err != nil {
		return err
	}
	m.remote = folder.weights.Remote
	if err := m.match(step.File, folder); err != nil {
		return fmt.Errorf("adapter %s: %w", m.Adapter, err)
	}
	if err := m.openFiles(step, folder); err != nil {
		return err
	}
	if err := hf.Amend(step.File, m.Amendment); err != nil {
		return fmt.Errorf("adapter %s: %w", m.Adapter, err)
	}
	if m.Amendment.Unties && step.File.Notice != nil {
		step.File.Notice("the adapter changes the head and the embeddings in different ways, so they are no longer tied")
	}
	return nil
}

func (m *loraMerger) match(file *lazy.File, folder *adapterFolder) error {
	adapter, err := peft.New(folder.config, folder.weights.Tensors)
	if err != nil {
		return err
	}
	only, badOnly := globs.New(m.Only)
	skip, badSkip := globs.New(m.Skip)
	add, badAdd := globs.New(m.Add)
	if err := errors.Join(badOnly, badSkip, badAdd); err != nil {
		return err
	}
	selects := func(name string) bool { return (only.Empty() || only.Match(name)) && !skip.Match(name) }
	base := peft.Base{Model: hf.ModelOf(file), Tensors: file.Tensors, Selects: selects, MayGain: add.Match}
	if m.Merge, err = adapter.MergeInto(base); err != nil {
		return err
	}
	if add.Unused("add") != nil {
		return fmt.Errorf("add is %s, and each must match a tensor that only the adapter has, with no base_model.model. at its start", spellList(m.Add))
	}
	return nil
}

func (m *loraMerger) apply(step *runner.Step, taken []*lazy.Tensor) ([][]*lazy.Tensor, error) {
	places := make([][]*lazy.Tensor, len(taken))
	for i, t := range taken {
		places[i] = []*lazy.Tensor{t}
		for _, addition := range m.Additions[t.Name] {
			added, err := m.add(step, t, addition)
			if err != nil {
				return nil, fmt.Errorf("tensor %q: %w", addition.Name, err)
			}
			places[i] = append(places[i], added)
		}
		if err := m.change(step, t, m.Changes[t.Name]); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
	}
	return places, nil
}

// add makes a new tensor, which follows t in its weights file.
func (m *loraMerger) add(step *runner.Step, t *lazy.Tensor, addition peft.Addition) (*lazy.Tensor, error) {
	added := t.Copy()
	added.Name = addition.Name
	added.Native = hf.SameFileAs(t.Native)
	if addition.IsNew {
		// Floats get the type of the model, as they would in PEFT.
		to := t.Type()
		if !addition.Replacement.Type.IsFloat() || !to.IsFloat() {
			to = addition.Replacement.Type
		}
		return added, m.replace(step, added, addition.Replacement, to)
	}
	step.File.SharesArrays = true
	return added, m.change(step, added, addition.Change)
}

package spec

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// StageNames lists the built-in stages.
func StageNames() []string {
	var names []string
	for _, kind := range stages.Kinds() {
		names = append(names, kind.New().Name())
	}
	return names
}

func findKind(name string) (stages.Kind, bool) {
	for _, kind := range stages.Kinds() {
		if kind.New().Name() == name {
			return kind, true
		}
	}
	return stages.Kind{}, false
}

func (d *decoder) stages(node *yaml.Node, target *[]stages.Stage) error {
	if node.Kind == yaml.MappingNode {
		return d.errorf(node, `stages is a list, not a map; start each stage with "- ", as in "- cast: float16"`)
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	if len(items) > MaxStages {
		return d.errorf(node, "%d stages are past the limit of %d", len(items), MaxStages)
	}
	for _, item := range items {
		name, value, err := d.stageEntry(resolve(item))
		if err != nil {
			return err
		}
		stage, err := d.stage(name, value)
		if err != nil {
			return err
		}
		stage.Selection().Origin = d.origin(name)
		*target = append(*target, stage)
	}
	return nil
}

// stageEntry takes apart "name" or "name: value". The value of a bare name is nil.
func (d *decoder) stageEntry(item *yaml.Node) (name, value *yaml.Node, err error) {
	switch {
	case item.Kind == yaml.ScalarNode && !isNull(item):
		return item, nil, nil
	case item.Kind != yaml.MappingNode || len(item.Content) == 0:
		return nil, nil, d.errorf(item, `expected a stage, as in "- cast: float16", but found %s`, describe(item))
	case len(item.Content) > 2:
		return nil, nil, d.errorf(item.Content[2],
			`%s stands beside the stage %s; indent an option further, or start the next stage with "- "`,
			describe(item.Content[2]), describe(item.Content[0]))
	}
	return resolve(item.Content[0]), resolve(item.Content[1]), nil
}

func (d *decoder) stage(name, value *yaml.Node) (stages.Stage, error) {
	if d.hasVariable(name) {
		return nil, d.errorf(name, "a variable cannot name a stage")
	}
	kind, ok := findKind(name.Value)
	if !ok {
		advice := Suggest(name.Value, StageNames())
		if end := strings.IndexAny(name.Value, ":= "); end > 0 {
			advice = "write a colon and a space after " + quote(name.Value[:end])
		}
		return nil, d.errorf(name, "unknown stage %s; %s", describe(name), advice)
	}
	stage := kind.New()
	switch {
	case value == nil || isNull(value):
		return stage, nil
	case value.Kind == yaml.MappingNode:
		return stage, d.mapping(value, reflect.ValueOf(stage).Elem(), stage.Name())
	}
	return d.shortForm(kind, value)
}

// shortForm reads a value without a key, as in "cast: float16", into the first option that accepts it.
// If none does, the error is that of an option with a value close to it, or else that of the first option.
func (d *decoder) shortForm(kind stages.Kind, value *yaml.Node) (stages.Stage, error) {
	if err := d.refuseAmbiguous(kind, value); err != nil {
		return nil, err
	}
	var first, misspelt error
	for _, option := range shortOptions(kind.New()) {
		stage := kind.New()
		err := d.option(value, reflect.ValueOf(stage).Elem(), option)
		if err == nil {
			return stage, nil
		}
		if errors.Is(err, tensor.ErrAmbiguousType) {
			return nil, err
		}
		if first == nil {
			first = err
		}
		if _, near := Nearest(value.Value, option.Choices); near && misspelt == nil {
			misspelt = err
		}
	}
	if misspelt != nil {
		return nil, misspelt
	}
	if first == nil {
		first = d.mismatch(value, kind.New().Name(), "a map of options")
	}
	if failure, ok := errors.AsType[*pipeline.Error](first); ok {
		failure.Err = fmt.Errorf("%w; for example, %s", failure.Err, d.example(kind))
	}
	return nil, first
}

// refuseAmbiguous refuses a short form that several options could take, as in "normalize: 255",
// and shows the long form for each.
func (d *decoder) refuseAmbiguous(kind stages.Kind, value *yaml.Node) error {
	shown := "[...]"
	if value.Kind == yaml.ScalarNode {
		shown = value.Value
	}
	var forms []string
	for _, option := range optionsTagged(kind.New(), "ambiguous") {
		if d.option(value, reflect.ValueOf(kind.New()).Elem(), option) == nil {
			kind.Example = fmt.Sprintf("{%s: %s}", option.Key, shown)
			forms = append(forms, d.example(kind))
		}
	}
	if forms == nil {
		return nil
	}
	return d.errorf(value, "%s does not say what %s is for; write %s", kind.New().Name(), describe(value), strings.Join(forms, " or "))
}

// example shows a kind's example as a flag or as a line of a pipeline file, whichever is being read.
func (d *decoder) example(kind stages.Kind) string {
	if !d.located {
		return FlagExample(kind)
	}
	return kind.New().Name() + ": " + kind.Example
}

// index reads a NumPy index. Without quotes, YAML parses [1:, :] as a list of maps, so those are turned back into text.
func (d *decoder) index(node *yaml.Node, target *string) error {
	if node.Kind == yaml.ScalarNode {
		*target = strings.TrimSpace(node.Value)
		if *target != "" && !strings.HasPrefix(*target, "[") {
			*target = "[" + *target + "]"
		}
		return nil
	}
	const wanted = "integers and ranges, as in NumPy"
	if node.Kind != yaml.SequenceNode {
		return d.mismatch(node, "index", wanted)
	}
	entries := make([]string, len(node.Content))
	for i, item := range node.Content {
		boundNodes := []*yaml.Node{item}
		item = resolve(item)
		if item.Kind == yaml.MappingNode && len(item.Content) == 2 {
			boundNodes = item.Content
		}
		bounds := make([]string, len(boundNodes))
		for j, bound := range boundNodes {
			bound = resolve(bound)
			if bound.Kind != yaml.ScalarNode {
				return d.mismatch(bound, "index", wanted)
			}
			bounds[j] = bound.Value
		}
		entries[i] = strings.Join(bounds, ":")
	}
	*target = "[" + strings.Join(entries, ", ") + "]"
	return nil
}

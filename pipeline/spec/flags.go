package spec

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
)

// NoOptions is the value of a stage's flag that was given without a value.
const NoOptions = "{}"

// ParseStage reads the value of the flag --name as a pipeline file would after "name:".
// A map's braces may be left out. Variables are not filled: the shell has its own.
func ParseStage(name, text string) (stages.Stage, error) {
	d := &decoder{source: "--" + name}
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, d.errorf(nil, "the value is empty")
	}
	kind, known := findKind(name)
	isIndex := known && slices.ContainsFunc(shortOptions(kind.New()), func(option Option) bool { return option.isIndex })
	isYAML := strings.ContainsAny(text[:1], `{"'`) || !isIndex && text[0] == '['
	if !isYAML && !isIndex && strings.Contains(text, ": ") {
		text = "{" + text + "}"
		isYAML = true
	}
	value := textNode(text)
	if isYAML {
		var err error
		if value, err = d.parseFlag(text); err != nil {
			return nil, err
		}
	}
	return d.stage(textNode(name), value)
}

// parseFlag reads the value of a flag as YAML, within the limits of a pipeline file.
func (d *decoder) parseFlag(text string) (*yaml.Node, error) {
	node, err := d.parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return node, d.checkExpansion(node)
}

// FlagExample shows a stage's flag as one types it in a shell.
func FlagExample(kind stages.Kind) string {
	value := kind.Example
	switch {
	case strings.HasPrefix(value, "["):
		value = strings.ReplaceAll(strings.Trim(value, "[]"), " ", "")
	case strings.Contains(value, "'"):
		value = `"` + value + `"`
	case strings.ContainsAny(value, " {"):
		value = "'" + strings.Trim(value, `"`) + "'"
	}
	return "--" + kind.New().Name() + " " + value
}

// OptionExample shows how a stage's flag takes the option key. It is empty if the stage has no such option.
func OptionExample(kind stages.Kind, key string) string {
	options := StageOptions(kind.New())
	if _, ok := findOption(options, key); !ok {
		return ""
	}
	switch isMap := strings.HasPrefix(kind.Example, "{"); {
	case strings.Contains(kind.Example, key+": "), !isMap && key == options[0].Key:
	case isMap:
		kind.Example = strings.TrimSuffix(kind.Example, "}") + ", " + key + ": VALUE}"
	default:
		kind.Example = "{" + options[0].Key + ": " + kind.Example + ", " + key + ": VALUE}"
	}
	return FlagExample(kind)
}

// Set fills a key of the input or the output from the values of a flag. Errors name the flag.
// If the flag is repeated, a key that takes a list of names or weights, or a map, gets all the values, and any other key gets the last.
func Set[T pipeline.Input | pipeline.Output](target *T, key, flag string, values []string) error {
	d := &decoder{source: flag}
	owner := reflect.ValueOf(target).Elem()
	options := optionsOf(owner.Type())
	option, ok := findOption(options, key)
	if !ok {
		return d.unknownKey(textNode(key), "", keysOf(options))
	}
	if len(values) == 0 {
		return nil
	}
	node := textNode(values[len(values)-1])
	switch option.typ {
	case reflect.TypeFor[json.RawMessage]():
		var err error
		if node, err = d.configFlags(key, values); err != nil {
			return err
		}
	case reflect.TypeFor[[]float64]():
		node = textNode(strings.Join(values, ","))
	case reflect.TypeFor[[]string]():
		node = &yaml.Node{Kind: yaml.SequenceNode}
		for _, value := range values {
			node.Content = append(node.Content, textNode(value))
		}
	}
	return d.option(node, owner, option)
}

func textNode(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// TakesIntegers reports whether the value of a stage's flag may be a list of integers, as in --transpose 1,0.
func TakesIntegers(kind stages.Kind) bool {
	return slices.ContainsFunc(shortOptions(kind.New()), func(option Option) bool {
		return option.typ == reflect.TypeFor[[]int]() || option.typ == reflect.TypeFor[[]int64]() || option.typ == reflect.TypeFor[stages.Indices]()
	})
}

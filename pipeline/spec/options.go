package spec

import (
	"reflect"
	"slices"
	"sync"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// Option is a key of a stage, the input or the output.
type Option struct {
	Key     string   `json:"key"`
	Help    string   `json:"help"`
	Choices []string `json:"choices,omitempty"` // the values, if they are few

	index   []int  // of the field in its struct
	short   string // the field's short tag; see stages.Kind
	isIndex bool   // the value is a NumPy index
	typ     reflect.Type
}

// StageOptions lists a stage's keys.
func StageOptions(stage stages.Stage) []Option { return optionsOf(reflect.TypeOf(stage).Elem()) }

// InputOptions lists the keys of input, starting with path.
func InputOptions() []Option { return optionsOf(reflect.TypeFor[pipeline.Input]()) }

// OutputOptions lists the keys of output, starting with path.
func OutputOptions() []Option { return optionsOf(reflect.TypeFor[pipeline.Output]()) }

func optionsOf(owner reflect.Type) []Option {
	var options []Option
	for _, field := range reflect.VisibleFields(owner) {
		key := field.Tag.Get("yaml")
		if field.Anonymous || key == "" || key == "-" {
			continue
		}
		choices := choicesOf(field.Type)
		if offer := field.Tag.Get("offer"); offer != "" || field.Type == reflect.TypeFor[tensor.Type]() {
			choices = slices.DeleteFunc(choices, func(choice string) bool { return !isOffered(offer, choice) })
		}
		options = append(options, Option{
			Key: key, Help: field.Tag.Get("help"), Choices: choices,
			index: field.Index, short: field.Tag.Get("short"), isIndex: field.Tag.Get("syntax") == "index", typ: field.Type,
		})
	}
	return options
}

// chooser is a string type with a fixed list of values.
type chooser interface{ Choices() []string }

func choicesOf(typ reflect.Type) []string {
	switch zero := reflect.Zero(typ).Interface().(type) {
	case chooser:
		return slices.Clone(zero.Choices())
	case tensor.Type:
		return slices.Clone(typeNames())
	}
	return nil
}

var typeNames = sync.OnceValue(func() (names []string) {
	for _, known := range tensor.Types() {
		names = append(names, known.String())
	}
	return names
})

// isOffered keeps help and completion from suggesting a value that the stage would refuse. Offer is the field's tag.
func isOffered(offer, choice string) bool {
	switch offer {
	case "nearest":
		return choice != string(tensor.RoundZero)
	case "readable":
		_, err := pipeline.Format(choice).FindReadable()
		return err == nil
	case "writable":
		f, err := pipeline.Format(choice).Find()
		return err == nil && f.Writable()
	}
	typ, _ := tensor.ParseType(choice) // the other options are types
	switch offer {
	case "codes":
		return typ != tensor.Bool && (typ.Bits() <= 8 || typ.IsInteger() && typ.Bits() == 16)
	case "floats":
		return typ.IsFloat()
	}
	return typ != tensor.Bit
}

func keysOf(options []Option) []string {
	keys := make([]string, len(options))
	for i, option := range options {
		keys[i] = option.Key
	}
	return keys
}

func findOption(options []Option, key string) (Option, bool) {
	for _, option := range options {
		if option.Key == key {
			return option, true
		}
	}
	return Option{}, false
}

// shortOptions lists the keys that a stage's short form may set. No value suits two of them.
func shortOptions(stage stages.Stage) []Option { return optionsTagged(stage, "yes") }

func optionsTagged(stage stages.Stage, short string) []Option {
	return slices.DeleteFunc(StageOptions(stage), func(option Option) bool { return option.short != short })
}

// ShortChoices lists the words that a stage's short form takes, for completion.
func ShortChoices(stage stages.Stage) []string {
	var choices []string
	for _, option := range shortOptions(stage) {
		choices = append(choices, option.Choices...)
	}
	return choices
}

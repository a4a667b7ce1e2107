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

	index []int  // of the field in its struct
	short string // its tag of that name; see stages.Kind
	typ   reflect.Type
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
		choices := slices.DeleteFunc(choicesOf(field.Type), func(choice string) bool { return !suits(owner, field.Type, choice) })
		options = append(options, Option{key, field.Tag.Get("help"), choices, field.Index, field.Tag.Get("short"), field.Type})
	}
	return options
}

// chooser is a string type with few values.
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

// suits keeps help and completion from offering a value that the stage would refuse.
func suits(owner, field reflect.Type, choice string) bool {
	quantizes := owner == reflect.TypeFor[stages.Quantize]()
	if field != reflect.TypeFor[tensor.Type]() {
		return !quantizes || choice != string(tensor.RoundZero)
	}
	typ, _ := tensor.ParseType(choice)
	switch {
	case quantizes:
		return typ != tensor.Bool && (typ.Bits() <= 8 || typ.IsInteger() && typ.Bits() == 16)
	case owner == reflect.TypeFor[stages.Dequantize]():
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

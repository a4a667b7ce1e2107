package stages

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/tproc/tproc/internal/runner"
)

// spellOptions gives the options that are set in a stage as one would type them, such as "axes: [-1]".
func spellOptions(stage Stage) (options []string) {
	value := reflect.Indirect(reflect.ValueOf(stage))
	if value.Kind() != reflect.Struct {
		return nil
	}
	for _, field := range reflect.VisibleFields(value.Type()) {
		key := field.Tag.Get("yaml")
		if field.Anonymous || !field.IsExported() || key == "" || key == "-" {
			continue
		}
		if option, err := value.FieldByIndexErr(field.Index); err == nil && !option.IsZero() {
			options = append(options, key+": "+spellValue(option))
		}
	}
	return options
}

func spellList[T any](items []T) string { return spellValue(reflect.ValueOf(items)) }

func spellValue(value reflect.Value) string {
	value = reflect.Indirect(value)
	switch option := value.Interface().(type) {
	case Parameter:
		switch {
		case option.Path != "":
			return runner.Quote(option.Path)
		case len(option.Values) == 1:
			return fmt.Sprint(option.Values[0])
		case option.Shape != nil:
			return "[...]"
		}
		return spellValue(reflect.ValueOf(option.Values))
	case Path:
		return runner.Quote(string(option))
	case string:
		return runner.Quote(option)
	}
	if value.Kind() != reflect.Slice {
		return fmt.Sprint(value.Interface())
	}
	items := make([]string, value.Len())
	for i := range items {
		items[i] = spellValue(value.Index(i))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

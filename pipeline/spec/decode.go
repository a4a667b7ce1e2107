package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// decoder fills option structs from YAML nodes. It parses each scalar by the type of its field, and ignores the type
// that YAML would infer: 010 is ten, and a tensor may be called "no".
type decoder struct {
	source  string // a file's path, or a flag
	located bool   // source is a file, so lines and columns mean something
	dir     string // where relative paths start
	// literalPrefix holds, for each scalar that had a variable, the text before its first variable.
	literalPrefix map[*yaml.Node]string
}

func (d *decoder) origin(node *yaml.Node) string {
	if !d.located || node == nil || node.Line == 0 {
		return d.source
	}
	return fmt.Sprintf("%s:%d:%d", d.source, node.Line, node.Column)
}

func (d *decoder) errorf(node *yaml.Node, format string, args ...any) *pipeline.Error {
	return &pipeline.Error{Origin: d.origin(node), Invalid: true, Err: fmt.Errorf(format, args...)}
}

// mismatch says that the value of a key is of the wrong kind.
func (d *decoder) mismatch(node *yaml.Node, key, wanted string) error {
	return d.errorf(node, "%s takes %s, not %s", key, wanted, describe(node))
}

// mapping fills a struct from a YAML map. Name is the key that the map is under, or empty at the top level.
func (d *decoder) mapping(node *yaml.Node, owner reflect.Value, name string) error {
	options := optionsOf(owner.Type())
	seen := map[string]*yaml.Node{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		option, ok := findOption(options, key.Value)
		if !ok || key.Kind != yaml.ScalarNode || d.hasVariable(key) {
			return d.unknownKey(key, name, keysOf(options))
		}
		if first := seen[key.Value]; first != nil {
			return d.errorf(key, "the key %q is repeated (first on line %d); keep one", key.Value, first.Line)
		}
		seen[key.Value] = key
		if err := d.option(node.Content[i+1], owner, option); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) unknownKey(key *yaml.Node, owner string, keys []string) error {
	advice := Suggest(key.Value, keys)
	_, isStage := findKind(OwnWord(key.Value))
	switch end := strings.IndexAny(key.Value, ":="); {
	case end > 0:
		advice = "write a colon and a space after " + quote(key.Value[:end])
	case key.Value == "<<":
		advice = "maps cannot be merged, so write the keys out"
	case isStage && owner == "":
		advice = `list it under stages, as "- ` + OwnWord(key.Value) + `: ..."`
	}
	if owner != "" {
		owner = " in " + owner
	}
	return d.errorf(key, "unknown key %s%s; %s", describe(key), owner, advice)
}

// option fills one field of owner. An empty value leaves it unset.
func (d *decoder) option(node *yaml.Node, owner reflect.Value, option Option) error {
	node = resolve(node)
	if isNull(node) {
		return nil
	}
	// Text pasted from a web page: YAML reads "path:<no-break space>a.npy" as one word.
	if node.Style == 0 && strings.Contains(node.Value, ":\u00a0") {
		return d.errorf(node, "%s has a no-break space after the colon; type a plain space", describe(node))
	}
	field := owner.FieldByIndex(option.index)
	if option.isIndex {
		return d.index(node, field.Addr().Interface().(*string))
	}
	if typ, ok := field.Addr().Interface().(*tensor.Type); ok && node.Kind == yaml.ScalarNode {
		if input, ok := owner.Addr().Interface().(*pipeline.Input); ok {
			input.OtherType = numPyType(node.Value)
		}
		_, takesScheme := owner.Addr().Interface().(*stages.Quantize)
		return d.elementType(node, typ, option.Choices, takesScheme)
	}
	if _, ok := field.Interface().(pipeline.Format); ok && node.Kind == yaml.ScalarNode {
		return d.format(node, field, option)
	}
	if err := d.value(node, field, option.Key); err != nil {
		return err
	}
	if output, ok := owner.Addr().Interface().(*pipeline.Output); ok {
		output.Compression = strings.ToLower(output.Compression)
		if option.Key == "path" {
			return d.checkConfined(node)
		}
	}
	return nil
}

// numPyType gives what NumPy means by a type's name, where that is not what tproc means.
func numPyType(name string) tensor.Type {
	switch strings.TrimSpace(name) {
	case "i8":
		return tensor.Int64
	case "u8":
		return tensor.Uint64
	}
	return tensor.Type{}
}

// elementType reads an element type. For a misspelt one it suggests only among choices, the types that suit the option.
// If the stage takes a scheme in place of the type, the error lists those too.
func (d *decoder) elementType(node *yaml.Node, target *tensor.Type, choices []string, takesScheme bool) (err error) {
	switch *target, err = tensor.ParseType(node.Value); {
	case err == nil:
		return nil
	case errors.Is(err, tensor.ErrAmbiguousType):
		return d.errorf(node, "%w", err)
	}
	advice := suggestType(node.Value, choices)
	switch {
	case !takesScheme:
		return d.errorf(node, "unknown type %s; %s", quote(node.Value), advice)
	case slices.Contains(stages.Scheme("").Choices(), strings.ToLower(node.Value)):
		return d.errorf(node, "%s is a scheme, not a type; write scheme: %s", quote(node.Value), node.Value)
	}
	return d.errorf(node, "unknown type %s; %s", quote(node.Value), withSchemes(advice))
}

func (d *decoder) value(node *yaml.Node, field reflect.Value, key string) error {
	switch target := field.Addr().Interface().(type) {
	case *[]stages.Stage:
		return d.stages(node, target)
	case *stages.Parameter:
		return d.parameter(node, target, key)
	case *stages.Path:
		return d.path(node, field, key)
	case *pipeline.Split:
		return d.split(node, target, key)
	case *pipeline.Shards:
		if node.Kind == yaml.ScalarNode && strings.EqualFold(node.Value, "none") {
			*target = pipeline.Shards{}
			return nil
		}
	case *stages.Indices:
		return d.indices(node, target, key)
	case *json.RawMessage:
		return d.config(node, target, key)
	case *pipeline.Input, *pipeline.Output:
		if node.Kind == yaml.MappingNode {
			return d.mapping(node, field, key)
		}
		return d.option(node, field, optionsOf(field.Type())[0])
	}
	switch field.Kind() {
	case reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		return d.value(node, field.Elem(), key)
	case reflect.Slice:
		return d.list(node, field, key)
	default:
		return d.scalar(node, field, key)
	}
}

// list fills a slice from a YAML list, from a single item, or from integers in one scalar such as 0,-1 or (2, 3).
func (d *decoder) list(node *yaml.Node, field reflect.Value, key string) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	} else if node.Kind == yaml.ScalarNode && field.Type().Elem().Kind() != reflect.String {
		items = splitIntegers(node)
	}
	field.Set(reflect.MakeSlice(field.Type(), len(items), len(items)))
	for i, item := range items {
		item = resolve(item)
		if err := d.scalar(item, field.Index(i), key); err != nil {
			return err
		}
		if item.Value == "" {
			return d.errorf(item, "%s has an empty entry", key)
		}
	}
	return nil
}

func splitIntegers(node *yaml.Node) []*yaml.Node {
	text := strings.TrimSpace(node.Value)
	if last := len(text) - 1; last > 0 && (text[0] == '[' && text[last] == ']' || text[0] == '(' && text[last] == ')') {
		text = strings.TrimSpace(text[1:last])
		if text == "" {
			return nil
		}
	}
	var items []*yaml.Node
	for part := range strings.SplitSeq(strings.TrimSuffix(text, ","), ",") {
		items = append(items, &yaml.Node{Kind: yaml.ScalarNode, Value: part, Line: node.Line, Column: node.Column})
	}
	return items
}

func (d *decoder) scalar(node *yaml.Node, field reflect.Value, key string) error {
	wanted, parse := scalarParser(field)
	if node.Kind != yaml.ScalarNode || isNull(node) {
		return d.mismatch(node, key, wanted)
	}
	if parse(node.Value) {
		return nil
	}
	choices := choicesOf(field.Type())
	if choices == nil {
		return d.mismatch(node, key, wanted)
	}
	advice := Suggest(node.Value, choices)
	if _, isNear := Nearest(node.Value, choices); isNear && field.Type() == reflect.TypeFor[stages.Scheme]() {
		advice = withSchemes(advice)
	}
	return d.errorf(node, "unknown %s %s; %s", key, quote(node.Value), advice)
}

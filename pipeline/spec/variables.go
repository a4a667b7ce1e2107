package spec

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v4"
)

// reference matches ${name}, and $${name}, which stands for the text ${name}.
// A name starts with a letter, so that ${1} stays free for the groups of the rename stage.
var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$?\$\{[\pL_][\pL\pN_.-]*\}`) })

func referencesIn(text string) (spans [][]int) {
	if !strings.Contains(text, "${") { // spares compiling the pattern
		return nil
	}
	return reference().FindAllStringIndex(text, -1)
}

// In {to: ${type}}, YAML would read the variable's braces as those of a map. During parsing, each is replaced
// by one private-use character, so that the columns in errors stay right.
const openMask, closeMask = "\uE000", "\uE001"

func maskVariables(text []byte) []byte {
	if referencesIn(string(text)) == nil {
		return text
	}
	masker := strings.NewReplacer("{", openMask, "}", closeMask)
	return reference().ReplaceAllFunc(text, func(match []byte) []byte { return []byte(masker.Replace(string(match))) })
}

func unmask(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, openMask, "{"), closeMask, "}")
}

// filler fills the variables of one file.
type filler struct {
	*decoder
	values map[string]string
	used   map[string]bool
	bytes  int
}

func (d *decoder) fillVariables(root *yaml.Node, values map[string]string) error {
	d.literalPrefix = map[*yaml.Node]string{}
	f := filler{decoder: d, values: values, used: map[string]bool{}}
	if err := f.walk(root); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if f.used[name] {
			continue
		}
		return d.errorf(nil, "the variable %s is set, but the file has no ${%s}", quote(name), name)
	}
	return nil
}

// walk fills the variables in values. It skips keys, and also aliases, whose target is filled where it is defined.
func (f *filler) walk(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		return f.fill(node)
	}
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0
		// In slice: [${n}:], YAML parses ${n} as a key, although the user meant a value.
		if isKey && !isOpenRange(node) {
			child.Value = unmask(child.Value)
		} else if err := f.walk(child); err != nil {
			return err
		}
	}
	return nil
}

func isOpenRange(node *yaml.Node) bool {
	return node.Style&yaml.FlowStyle != 0 && len(node.Content) == 2 && isNull(node.Content[1])
}

func (f *filler) fill(node *yaml.Node) error {
	text := unmask(node.Value)
	var filled strings.Builder
	done := 0
	for _, span := range referencesIn(text) {
		filled.WriteString(text[done:span[0]])
		done = span[1]
		match := text[span[0]:span[1]]
		if strings.HasPrefix(match, "$$") {
			filled.WriteString(match[1:])
			continue
		}
		name := match[2 : len(match)-1]
		value, ok := f.values[name]
		if !ok {
			return f.errorf(node, "%s is not set; add --set %s=VALUE", match, name)
		}
		f.bytes += len(value)
		if f.bytes > MaxExpansion {
			return f.expansionError(node)
		}
		if !f.hasVariable(node) {
			f.literalPrefix[node] = filled.String()
		}
		f.used[name] = true
		filled.WriteString(value)
	}
	node.Value = filled.String() + text[done:]
	return nil
}

func (d *decoder) hasVariable(node *yaml.Node) bool {
	_, ok := d.literalPrefix[node]
	return ok
}

// checkConfined refuses a variable that takes a path like out/${name}.npy outside out/.
// A path that starts with a variable may lead anywhere.
func (d *decoder) checkConfined(node *yaml.Node) error {
	prefix := d.literalPrefix[node]
	if prefix == "" {
		return nil
	}
	folder, _ := filepath.Split(prefix)
	if filepath.IsLocal("./" + node.Value[len(folder):]) {
		return nil
	}
	return d.errorf(node, "a variable takes the output %s out of its folder; use -o to write elsewhere", quote(node.Value))
}

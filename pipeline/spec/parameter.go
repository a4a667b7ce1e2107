package spec

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/io/formats"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// namesArray reports whether a node is the path of a .npy file, of a store that is a folder, or of an array in one.
func namesArray(node *yaml.Node) bool {
	if node.Kind != yaml.ScalarNode {
		return false
	}
	names := strings.Split(filepath.ToSlash(node.Value), "/")
	return strings.EqualFold(filepath.Ext(node.Value), ".npy") || slices.ContainsFunc(names, formats.TreeSigns().Names)
}

func (d *decoder) parameter(node *yaml.Node, target *stages.Parameter, key string) error {
	if namesArray(node) {
		*target = stages.Parameter{Path: d.fromFolder(node.Value)}
		return nil
	}
	var shape tensor.Shape
	for first := node; first.Kind == yaml.SequenceNode; first = resolve(first.Content[0]) {
		if len(first.Content) == 0 {
			return d.errorf(first, "%s has an empty list", key)
		}
		shape = append(shape, int64(len(first.Content)))
	}
	*target = stages.Parameter{}
	if len(shape) > 1 {
		target.Shape = shape
	}
	return d.numbers(node, shape, target, key)
}

func (d *decoder) path(node *yaml.Node, field reflect.Value, key string) error {
	if node.Kind != yaml.ScalarNode || isNull(node) || node.Value == "" || node.Value == "-" {
		return d.mismatch(node, key, "the path of a file")
	}
	field.SetString(d.fromFolder(node.Value))
	return nil
}

// fromFolder makes a relative path start from the pipeline file's folder.
func (d *decoder) fromFolder(path string) string {
	if d.dir == "" || filepath.IsAbs(path) || strings.Contains(path, "://") {
		return path
	}
	// filepath.Join would simplify "link/../x" to "x", which is another file if link is a symbolic link.
	return d.dir + string(filepath.Separator) + path
}

// numbers appends the values of nested lists, which must have the given shape.
func (d *decoder) numbers(node *yaml.Node, shape tensor.Shape, target *stages.Parameter, key string) error {
	node = resolve(node)
	isList := node.Kind == yaml.SequenceNode
	if isList != (len(shape) > 0) || isList && int64(len(node.Content)) != shape[0] {
		return d.errorf(node, "the lists in %s differ in length or depth", key)
	}
	if !isList {
		value, ok := parseFloat(node.Value)
		if !ok {
			return d.mismatch(node, key, "a number, a list of numbers or the path of a .npy file")
		}
		target.Values = append(target.Values, value)
		return nil
	}
	for _, item := range node.Content {
		if err := d.numbers(item, shape[1:], target, key); err != nil {
			return err
		}
	}
	return nil
}

package spec

import (
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

func (d *decoder) parameter(node *yaml.Node, target *stages.Parameter, key string) error {
	if node.Kind == yaml.ScalarNode && strings.EqualFold(filepath.Ext(node.Value), ".npy") {
		*target = stages.Parameter{Path: node.Value}
		if d.dir != "" && !filepath.IsAbs(node.Value) && !strings.Contains(node.Value, "://") {
			// filepath.Join would simplify "link/../x" to "x", which is another file if link is a symbolic link.
			target.Path = d.dir + string(filepath.Separator) + node.Value
		}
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

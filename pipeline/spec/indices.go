package spec

import (
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/stages"
)

// indices reads the index of a take.
func (d *decoder) indices(node *yaml.Node, target *stages.Indices, key string) error {
	const wanted = "a list of integers, a list of true and false, or the path of a .npy file"
	if namesArray(node) {
		var file stages.Parameter
		err := d.parameter(node, &file, key)
		*target = stages.Indices{Path: file.Path}
		return err
	}
	items := node.Content
	switch _, err := strconv.ParseInt(plainNumber(node.Value), 10, 64); {
	case node.Kind == yaml.MappingNode:
		return d.mismatch(node, key, wanted)
	case err == nil:
		return d.errorf(node, "%s %s could keep the axis or drop it; write [%[2]s] to keep it, or use slice to drop it", key, node.Value)
	case node.Kind == yaml.ScalarNode:
		items = splitIntegers(node)
	}
	*target = stages.Indices{}
	for _, item := range items {
		item = resolve(item)
		if index, err := strconv.ParseInt(plainNumber(item.Value), 10, 64); err == nil && target.Mask == nil {
			target.List = append(target.List, index)
		} else if kept, ok := parseBool(item.Value); ok && target.List == nil {
			target.Mask = append(target.Mask, kept)
		} else {
			return d.mismatch(item, key, wanted)
		}
	}
	if len(items) == 0 {
		target.List = []int64{}
	}
	return nil
}

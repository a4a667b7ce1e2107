package spec

import (
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/pipeline"
)

// split reads a size, a number of rows, or shares. A flag gives the shares as one scalar: 90%,10%.
func (d *decoder) split(node *yaml.Node, target *pipeline.Split, key string) error {
	items := node.Content
	switch {
	case node.Kind == yaml.SequenceNode:
	case node.Kind == yaml.ScalarNode && strings.Contains(node.Value, "%"):
		items = splitIntegers(node)
	default:
		if err := checkSplitUnit(node.Value); err != nil {
			return d.errorf(node, "%w", err)
		}
		if node.Kind != yaml.ScalarNode || !parseSplit(node.Value, target) {
			return d.mismatch(node, key, "a size such as 5GB, a number of rows, or shares such as [90%, 10%]")
		}
		return nil
	}
	shares := make([]string, len(items))
	for i, item := range items {
		shares[i] = strings.TrimSpace(resolve(item).Value)
	}
	*target = pipeline.Split{Shares: pipeline.Shares(strings.Join(shares, ", "))}
	if err := target.Shares.Check(); err != nil {
		return d.errorf(node, "%s: %w", key, err)
	}
	return nil
}

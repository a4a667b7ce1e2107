package spec

import (
	"reflect"

	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/pipeline"
)

// format reads the name of a format. For a wrong one it suggests only among the option's choices, of which an input has
// fewer than an output. The job refuses an input in a format that can only be written.
func (d *decoder) format(node *yaml.Node, field reflect.Value, option Option) error {
	if _, parse := scalarParser(field); parse(node.Value) {
		return nil
	}
	if name, ok := pipeline.Format("").ForExtension(node.Value); ok {
		return d.errorf(node, "%s is an extension of the format %s; write that, and give the dtype where the file's name does not say it",
			quote(node.Value), name)
	}
	return d.errorf(node, "unknown %s %s; %s", option.Key, quote(node.Value), Suggest(node.Value, option.Choices))
}

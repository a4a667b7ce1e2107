package spec

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/tensor"
)

// Limits of a pipeline file.
const (
	// MaxFileSize keeps the parsed file well inside the least memory budget.
	MaxFileSize = 128 << 10
	// MaxExpansion bounds the total bytes of all values once aliases and variables are expanded.
	MaxExpansion = 1 << 20
	// MaxDepth leaves room for a parameter of the greatest rank.
	MaxDepth = tensor.MaxRank + 8
	// MaxStages keeps planning quick, even if aliases repeat a stage many times.
	MaxStages = 1000
)

// parse returns the root of the one YAML document in text.
func (d *decoder) parse(text []byte) (*yaml.Node, error) {
	if len(text) > MaxFileSize {
		return nil, d.errorf(nil, "past the limit of %d KiB for a pipeline file; "+
			"keep long lists in .npy files, and use tproc convert for data files", MaxFileSize>>10)
	}
	if d.located {
		text = maskVariables(text)
	}
	var documents []yaml.Node
	if err := yaml.Load(text, &documents, yaml.WithAllDocuments()); err != nil {
		return nil, d.syntaxError(err)
	}
	var root *yaml.Node
	for _, document := range documents {
		for _, node := range document.Content {
			switch {
			case isNull(node):
			case root != nil:
				return nil, d.errorf(node, "a second document starts here; a file holds one pipeline")
			default:
				root = node
			}
		}
	}
	if root == nil {
		return nil, d.errorf(nil, "the pipeline is empty; it needs input and output")
	}
	return root, nil
}

func (d *decoder) syntaxError(err error) error {
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return d.errorf(nil, "%w", err)
	}
	place := &yaml.Node{Line: failure.Mark.Line, Column: failure.Mark.Column}
	return d.errorf(place, "not valid YAML: %s%s", unmask(failure.Message), syntaxAdvice(failure))
}

// syntaxAdvice names the usual cause of the parser's complaint.
func syntaxAdvice(failure *yaml.LoadError) string {
	says := func(words string) bool { return strings.Contains(failure.Message, words) }
	switch {
	case failure.Stage == yaml.ReaderStage:
		return "; save a pipeline file as UTF-8, and use tproc convert for data files"
	case says("unknown anchor"), strings.Contains(failure.ContextMsg, "alias"):
		return "; put quotes around a glob that starts with *"
	case says("sequence entries are not allowed"):
		return `; write "-" in quotes, and start each stage on a line of its own`
	case says("cannot start any token"), says("tab character"):
		return "; indent with spaces, not tabs, remove any ``` line, and put quotes around a value that starts with @ or %"
	case says("escape"), says("hexadecimal"), says("hexdecimal"):
		return "; put text with backslashes in single quotes"
	case says("expected key"), says("mapping values are not allowed"):
		return "; check the indentation, and put quotes around a value that holds { or :"
	case says("expected ','"):
		return "; close the bracket, and put quotes around a value in it that holds { or ["
	}
	return ""
}

// checkExpansion enforces MaxExpansion and MaxDepth. It follows aliases as the decoder will, and so also finds cycles.
func (d *decoder) checkExpansion(root *yaml.Node) error {
	left := MaxExpansion
	var walk func(node *yaml.Node, depth int) error
	walk = func(node *yaml.Node, depth int) error {
		if depth > MaxDepth {
			return d.errorf(node, "nested past the limit of %d levels", MaxDepth)
		}
		target := resolve(node)
		left -= 1 + len(target.Value)
		if left < 0 {
			return d.expansionError(node)
		}
		for _, child := range target.Content {
			if err := walk(child, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	return walk(root, 1)
}

func (d *decoder) expansionError(node *yaml.Node) error {
	return d.errorf(node, "aliases and variables expand past the limit of %d MiB", MaxExpansion>>20)
}

// resolve follows an alias.
func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// describe says what a node is, for errors.
func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case node.Kind == yaml.MappingNode:
		return "a map"
	case isNull(node):
		return "nothing"
	}
	return quote(unmask(node.Value))
}

// Package spec reads pipelines from YAML files and from command-line flags, and describes the file
// as a JSON Schema. All three derive from the yaml and help tags of the option structs.
//
// Its errors are of type *pipeline.Error, name the place of the fault, and match pipeline.ErrInvalid.
package spec

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"go.yaml.in/yaml/v4"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
)

// document is the top level of a pipeline file.
type document struct {
	Input  pipeline.Input  `yaml:"input" help:"what to read"`
	Output pipeline.Output `yaml:"output" help:"where to write"`
	Memory size            `yaml:"memory" help:"the bound on resident memory; 256MiB by default, and at least 64MiB"`
	Stages []stages.Stage  `yaml:"stages" help:"what to do, in order; without stages only the format changes"`
}

// Load reads the pipeline file at path, as Parse does.
func Load(path string, variables map[string]string) (*pipeline.Pipeline, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	return Parse(file, path, variables)
}

// Parse reads a pipeline file. Errors name it as path, and its relative paths start from path's folder.
//
// Each ${name} in a value is filled from variables after the YAML is parsed, so that it stays text.
// A name that variables lacks is an error, and so is a variable that the file does not use.
func Parse(file io.Reader, path string, variables map[string]string) (*pipeline.Pipeline, error) {
	text, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	d := &decoder{source: path, located: true}
	if dir := filepath.Dir(path); dir != "." {
		d.dir = dir
	}
	root, err := d.parse(text)
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, d.errorf(root, "expected the keys input, output and stages, but found %s", describe(root))
	}
	if err := d.fillVariables(root, variables); err != nil {
		return nil, err
	}
	if err := d.checkExpansion(root); err != nil {
		return nil, err
	}
	var doc document
	if err := d.mapping(root, reflect.ValueOf(&doc).Elem(), ""); err != nil {
		return nil, err
	}
	doc.Input.Dir = d.dir
	doc.Output.Dir = d.dir
	return &pipeline.Pipeline{Input: doc.Input, Output: doc.Output, Stages: doc.Stages, Memory: int64(doc.Memory)}, nil
}

func unreadable(path string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return &pipeline.Error{Origin: path, Invalid: true, Err: err}
}

package stages

import "github.com/tproc/tproc/tensor"

// Parameter is a number, a list of numbers or the path of a .npy file. The zero value means "not given".
type Parameter struct {
	Values []float64    // in C order
	Shape  tensor.Shape // of nested lists; nil for a number or a flat list
	Path   string
}

// Values is a Parameter of the given numbers.
func Values(values ...float64) Parameter { return Parameter{Values: values} }

// Given reports whether the user set p.
func (p Parameter) Given() bool { return p.Values != nil || p.Path != "" }

// Blocking says which elements share one scale. With no field set, the whole tensor does.
type Blocking struct {
	Axis  *int    `yaml:"axis" help:"one scale for each index of this axis"`
	Group *int64  `yaml:"group" help:"one scale for each run of this many elements along the last axis"`
	Block []int64 `yaml:"block" help:"one scale for each block of these extents, for the last axes"`
}

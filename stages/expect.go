package stages

import "github.com/tproc/tproc/tensor"

// Expect fails the plan unless the tensor has this shape and type.
type Expect struct {
	Shape []int64     `yaml:"shape" help:"the extents; -1 stands for any"`
	Type  tensor.Type `yaml:"dtype" help:"the element type"`
	Scope `yaml:",inline"`
}

// Name is "expect".
func (*Expect) Name() string { return "expect" }

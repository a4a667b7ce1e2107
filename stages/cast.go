package stages

import "github.com/tproc/tproc/tensor"

// Cast changes the element type, with one rounding.
type Cast struct {
	To       tensor.Type     `yaml:"to" help:"the new type"`
	Overflow tensor.Overflow `yaml:"overflow" help:"what becomes of a value that does not fit; an error by default"`
	Rounding tensor.Rounding `yaml:"rounding" help:"how a float becomes an integer; toward zero by default"`
	Scope    `yaml:",inline"`
}

// Name is "cast".
func (*Cast) Name() string { return "cast" }

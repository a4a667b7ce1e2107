package stages

import "github.com/tproc/tproc/tensor"

// Dequantize turns codes back into values: (code - zero point) * scale.
type Dequantize struct {
	To        tensor.Type `yaml:"to" help:"the type of the values; float32 by default"`
	Scale     Parameter   `yaml:"scale" help:"a number, a list or a .npy file; the tensor's own by default"`
	ZeroPoint Parameter   `yaml:"zero_point" help:"a number, a list or a .npy file; needs scale"`
	Blocking  `yaml:",inline"`
	Scope     `yaml:",inline"`
}

// Name is "dequantize".
func (*Dequantize) Name() string { return "dequantize" }

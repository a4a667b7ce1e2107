package stages

import "github.com/tproc/tproc/tensor"

// Quantize turns values into codes: clamp(round(x / scale) + zero point).
type Quantize struct {
	To        tensor.Type `yaml:"to" help:"the type of the codes"`
	Scale     Parameter   `yaml:"scale" help:"a number, a list or a .npy file; measured from the data by default"`
	ZeroPoint Parameter   `yaml:"zero_point" help:"a number, a list or a .npy file; needs scale"`
	Blocking  `yaml:",inline"`
	Symmetric *bool           `yaml:"symmetric" help:"measure absmax, not min to max; the default for signed and float8 codes"`
	Rounding  tensor.Rounding `yaml:"rounding" help:"how ties round: even (default) or away"`
	Pack      *bool           `yaml:"pack" help:"store 4-bit codes two to a byte; true by default"`
	Scheme    Scheme          `yaml:"scheme" help:"follow a runtime's arithmetic and layout, in place of the other options"`
	Scope     `yaml:",inline"`
}

// Name is "quantize".
func (*Quantize) Name() string { return "quantize" }

package stages

// Normalize computes (x - mean) / std, or scales rows to unit length.
type Normalize struct {
	Mean  Parameter `yaml:"mean" help:"a number, or a list or .npy file with one entry for each index of axis; 0 by default"`
	Std   Parameter `yaml:"std" help:"like mean; 1 by default"`
	Axis  *int      `yaml:"axis" help:"the axis that lists run along; the last by default"`
	Norm  Norm      `yaml:"norm" help:"scale rows along the last axis to unit length, in place of the other options"`
	Scope `yaml:",inline"`
}

// Name is "normalize".
func (*Normalize) Name() string { return "normalize" }

// Norm names a length of vectors.
type Norm string

// L2 is the Euclidean length.
const L2 Norm = "l2"

// Choices lists the norms.
func (Norm) Choices() []string { return []string{string(L2)} }

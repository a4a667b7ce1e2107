package stages

// Clip limits values, as np.clip does.
type Clip struct {
	Min   Number `yaml:"min" help:"the least value"`
	Max   Number `yaml:"max" help:"the greatest value"`
	Scope `yaml:",inline"`
}

// Name is "clip".
func (*Clip) Name() string { return "clip" }

// Number is a number as text, such as "-1.5", "255" or "inf", so that 64-bit integers stay exact.
// Empty means "not given".
type Number string

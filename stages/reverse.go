package stages

// Reverse flips axes, as np.flip does.
type Reverse struct {
	Axes           []int `yaml:"axes" help:"the axes to flip, negative from the end; all by default"`
	InnermostFirst bool  `yaml:"innermost_first" help:"count axis a as rank-1-a"`
	Scope          `yaml:",inline"`
}

// Name is "reverse".
func (*Reverse) Name() string { return "reverse" }

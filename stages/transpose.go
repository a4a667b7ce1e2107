package stages

// Transpose permutes axes, as np.transpose does.
type Transpose struct {
	Axes  []int `yaml:"axes" help:"for each axis of the result, the axis it comes from; reversed order by default"`
	Scope `yaml:",inline"`
}

// Name is "transpose".
func (*Transpose) Name() string { return "transpose" }

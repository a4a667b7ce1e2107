package stages

// Reshape changes the shape and keeps C order, as np.reshape does.
type Reshape struct {
	Shape []int64 `yaml:"shape" help:"the new extents; one may be -1"`
	Scope `yaml:",inline"`
}

// Name is "reshape".
func (*Reshape) Name() string { return "reshape" }

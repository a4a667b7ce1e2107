package stages

// Slice picks elements as NumPy's basic indexing does.
type Slice struct {
	Index string `yaml:"index" help:"an index as in NumPy, such as \"[:1000, ::2, 3]\""`
	Scope `yaml:",inline"`
}

// Name is "slice".
func (*Slice) Name() string { return "slice" }

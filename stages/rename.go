package stages

// Rename renames tensors by a regular expression.
type Rename struct {
	From  string  `yaml:"from" help:"a regular expression (RE2); every match in a name is replaced"`
	To    *string `yaml:"to" help:"the replacement; $1 or \\1 stands for a group"`
	Scope `yaml:",inline"`
}

// Name is "rename".
func (*Rename) Name() string { return "rename" }

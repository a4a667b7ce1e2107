package stages

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Rename renames tensors by a regular expression.
type Rename struct {
	From  string  `yaml:"from" short:"yes" help:"a regular expression (RE2); every match in a name is replaced"`
	To    *string `yaml:"to" help:"the replacement; $1 or \\1 stands for a group"`
	Scope `yaml:",inline"`
}

// Name is "rename".
func (*Rename) Name() string { return "rename" }

func (r *Rename) check() error {
	_, err := r.plan(nil)
	return err
}

func (r *Rename) plan(*Step) (Stage, error) {
	if r.To == nil {
		return nil, errors.New("needs from and to, such as {from: '^module\\.', to: ''}")
	}
	from, err := regexp.Compile(cmp.Or(r.From, "^.*$"))
	if err != nil {
		return nil, fmt.Errorf("from: %w", err)
	}
	// Braces keep the text after a group's number from being taken as part of its name.
	to := regexp.MustCompile(`\$\$|[$\\]\d+`).ReplaceAllStringFunc(*r.To, func(reference string) string {
		if reference == "$$" {
			return reference
		}
		if group, _ := strconv.Atoi(reference[1:]); group > from.NumSubexp() {
			err = fmt.Errorf("to uses %s, and from has %d groups", reference, from.NumSubexp())
		}
		return "${" + reference[1:] + "}"
	})
	return &renaming{r, from, to}, err
}

func (*Rename) onlyDescribes() {}

// singlesOut holds where the expression spells out the column's whole name, alone or among alternatives.
func (r *Rename) singlesOut(name string, _ bool) bool {
	if literal := strings.TrimSuffix(strings.TrimPrefix(r.From, "^"), "$"); literal == name {
		return true
	}
	if strings.ContainsAny(strings.ReplaceAll(r.From, `\.`, ""), `.*+[{\`) {
		return false
	}
	matched, _ := regexp.MatchString("^(?:"+r.From+")$", name) // check has compiled it
	return matched
}

// Apply renames t.
func (r *Rename) Apply(step *Step, t *Tensor) error {
	compiled, err := r.plan(step)
	if err != nil {
		return err
	}
	return compiled.Apply(step, t)
}

type renaming struct {
	*Rename
	from *regexp.Regexp
	to   string
}

func (r *renaming) Apply(step *Step, t *Tensor) error {
	step.declined = !r.from.MatchString(t.Name)
	name := r.from.ReplaceAllString(t.Name, r.to)
	if name == "" {
		return errors.New("the new name would be empty")
	}
	t.Name = name
	return nil
}

// renameOthers renames the columns that are no tensors, where the stage names them, and reports whether it did.
// The members of a struct get its new name too. names has those of the tensors from before this stage.
func (r *renaming) renameOthers(s *selection, names []string) (renamed bool) {
	for i := range s.file.OtherColumns {
		column := &s.file.OtherColumns[i]
		named := r.singlesOut(column.Name, false)
		if !s.only.Empty() {
			named = s.only.Names(column.Name)
		}
		name := r.from.ReplaceAllString(column.Name, r.to)
		if !named || s.skip.Match(column.Name) || name == "" || name == column.Name {
			continue
		}
		for j, t := range s.file.Tensors {
			if s.file.ParentOf(t) == column {
				t.Name = name + strings.TrimPrefix(names[j], column.Name)
			}
		}
		column.Name, renamed = name, true
	}
	return renamed
}

package stages

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
)

// Rename renames tensors by a regular expression.
type Rename struct {
	From  string  `yaml:"from" short:"yes" help:"a regular expression (RE2); every match in a name is replaced"`
	To    *string `yaml:"to" help:"the replacement; $1 or \\1 stands for a group"`
	Scope `yaml:",inline"`
}

var errEmptyName = errors.New("the new name would be empty")

// Name is "rename".
func (*Rename) Name() string { return "rename" }

func (r *Rename) define() (runner.Definition, error) {
	from, to, err := r.compile()
	if err != nil {
		return runner.Definition{}, err
	}
	rename := func(name string) string { return from.ReplaceAllString(name, to) }
	apply := func(step *runner.Step, t *lazy.Tensor) error {
		if !from.MatchString(t.Name) {
			step.Decline()
		}
		t.Name = rename(t.Name)
		if t.Name == "" {
			return errEmptyName
		}
		return nil
	}
	return runner.Definition{
		Apply: apply, RenameColumn: rename, NamesColumn: r.spellsOut(), IgnoresElements: true, ReadsOnce: true,
		TookNothing: fmt.Errorf("%q matches no tensor's name; tproc inspect lists them; "+
			"another column is renamed only if from spells out its whole name", r.From),
	}, nil
}

// compile gives the expression, and the replacement in the syntax of package regexp.
func (r *Rename) compile() (from *regexp.Regexp, to string, err error) {
	if r.To == nil {
		return nil, "", errors.New("needs from and to, such as {from: '^module\\.', to: ''}")
	}
	if from, err = regexp.Compile(cmp.Or(r.From, "^.*$")); err != nil {
		return nil, "", fmt.Errorf("from: %w", err)
	}
	// Package regexp would read $1_x as the group named "1_x", so the number is put in braces.
	to = regexp.MustCompile(`\$\$|[$\\]\d+`).ReplaceAllStringFunc(*r.To, func(reference string) string {
		if reference == "$$" {
			return reference
		}
		if group, _ := strconv.Atoi(reference[1:]); group > from.NumSubexp() {
			err = fmt.Errorf("to uses %s, and from has %d groups", reference, from.NumSubexp())
		}
		return "${" + reference[1:] + "}"
	})
	return from, to, err
}

// spellsOut gives the test for whether From is a column's whole name, or a list like "a|b" that has it.
// An expression with wildcards does not count, so that it cannot rename the ids by accident.
func (r *Rename) spellsOut() func(name string, _ bool) bool {
	literal := strings.TrimSuffix(strings.TrimPrefix(r.From, "^"), "$")
	var whole *regexp.Regexp
	if !strings.ContainsAny(strings.ReplaceAll(r.From, `\.`, ""), `.*+[{\`) {
		whole, _ = regexp.Compile("^(?:" + r.From + ")$") // fails only if the group takes it past a limit of size
	}
	return func(name string, _ bool) bool { return name == literal || whole != nil && whole.MatchString(name) }
}

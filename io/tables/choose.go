package tables

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
)

// This file decides which columns are tensors. The table under "Tensor columns" in docs/arrow.md states the rules.

// Choice sorts the columns that are read into candidates for tensors, and other columns.
type Choice struct {
	Candidates []*Candidate

	schema       *Schema
	options      format.ReadOptions
	memory       *Budget
	taken        []int // the positions of the columns that are read, in order
	others       []int // those of them that are not tensors
	otherColumns []format.OtherColumn
}

// Choose decides from the schema alone, so that all the files of a dataset are treated alike.
func Choose(schema *Schema, options format.ReadOptions, memory *Budget) (*Choice, error) {
	c := &Choice{schema: schema, options: options, memory: memory}
	return c, c.chooseColumns()
}

func (c *Choice) namedByInput(column string) bool {
	return c.options.NamedByInput != nil && c.options.NamedByInput(column)
}

// isNamed reports that the user gave the column's exact name, to the input or to a stage.
func (c *Choice) isNamed(column string) bool {
	return c.namedByInput(column) || c.options.NamedByStage != nil && c.options.NamedByStage(column)
}

// isTaken reports that a column is read whole, and not just some members of it.
func (c *Choice) isTaken(position int) bool {
	_, taken := slices.BinarySearch(c.taken, position)
	return taken
}

// schemaFacts is what must be known of the whole schema to decide about one column.
type schemaFacts struct {
	uses     map[string]int    // how many columns and members have each name
	repeated map[string]bool   // the names that several columns share, once a tensor represents them
	codesOf  map[string]string // for a column of quantized codes, or of their parameters, the name of the codes

	// These count only the columns that are read.
	columns      int
	hasLists     bool
	mayHideLists bool // see member.mayHideLists
}

// owner gives the name by which the user picks a column. Parameters are picked with their codes.
func (f *schemaFacts) owner(name string) string { return cmp.Or(f.codesOf[name], name) }

func (c *Choice) chooseColumns() error {
	fields := c.schema.Fields()
	members := make([][]member, len(fields))
	facts := &schemaFacts{uses: map[string]int{}, repeated: map[string]bool{}, codesOf: map[string]string{}}
	for i, f := range fields {
		var err error
		if members[i], err = membersOf(f, c.memory); err != nil {
			return err
		}
		for _, m := range members[i] {
			facts.uses[m.field.Name]++
			for _, name := range quantizedColumns(m.field) {
				facts.codesOf[name] = m.field.Name
			}
		}
	}
	for i, f := range fields {
		if c.options.Excludes(f.Name) && facts.owner(f.Name) == f.Name {
			members[i] = nil
			continue
		}
		// A struct that loses a member is taken apart, as if the others were listed.
		isExcluded := func(m member) bool { return c.options.Excludes(facts.owner(m.field.Name)) }
		whole := !slices.ContainsFunc(members[i], isExcluded) && c.options.Takes(facts.owner(f.Name))
		if whole {
			c.taken = append(c.taken, i)
		}
		// Takes is asked about every member, even of a whole column, so that the caller learns which of its globs match.
		leftOut := func(m member) bool { return !c.options.Takes(facts.owner(m.field.Name)) && !whole }
		members[i] = slices.DeleteFunc(members[i], leftOut)
		facts.hasLists = facts.hasLists || slices.ContainsFunc(members[i], member.mayBeListOfNumbers)
		facts.mayHideLists = facts.mayHideLists || slices.ContainsFunc(members[i], member.mayHideLists)
		facts.columns += len(members[i])
	}
	for i, f := range fields {
		if err := c.addColumn(f, i, members[i], facts); err != nil {
			return err
		}
	}
	return nil
}

// addColumn makes a tensor of a column, or of each member that can be one. Unless the column itself is a tensor,
// it is also listed among the other columns.
func (c *Choice) addColumn(f arrow.Field, position int, members []member, facts *schemaFacts) error {
	other := format.OtherColumn{Name: f.Name, Type: TypeName(f), Covered: len(members) > 0}
	taken := c.isTaken(position)
	for _, m := range members {
		candidate, why, err := c.candidateOf(m, position, facts)
		switch {
		case err != nil:
			return err
		case candidate == nil && !taken:
			return fmt.Errorf("%q cannot be taken out of its struct: %s; list all of %q under tensors", m.field.Name, why, f.Name)
		case candidate != nil:
			c.Candidates = append(c.Candidates, candidate)
			if !m.inStruct() && why == "" {
				return nil
			}
			candidate.role.Parent = f.Name
		}
		if why != "" {
			other.Why = why
			other.Covered = false
		}
	}
	if len(members) == 0 || members[0].inStruct() {
		other.Why = "it holds structs, whose numbers have dotted names"
	}
	if taken {
		c.others = append(c.others, position)
		c.otherColumns = append(c.otherColumns, other)
	}
	return nil
}

// candidateOf gives the candidate for a member, or else why it is no tensor.
// It gives both for the first of several columns that share a name.
func (c *Choice) candidateOf(m member, position int, facts *schemaFacts) (candidate *Candidate, why string, err error) {
	name := m.field.Name
	stored, err := describeColumn(m.field, position)
	switch {
	case err != nil:
		return nil, "", err
	case stored != nil:
	case m.field.Metadata.FindKey(quantrecord.Key) >= 0:
		return nil, "", Damaged("column %q has a quantization record and holds no codes", name)
	case m.isAllNull():
		return nil, "all its values are null, so the file does not say what they would be", nil
	default:
		return nil, "its values are not numbers", nil
	}
	_, quantized := facts.codesOf[name]
	column := c.schema.Field(position).Name
	isNamedIndex := c.schema.indexes[column] && !strings.HasPrefix(column, unnamedIndex)
	// A wanted member is a tensor whatever the defaults say.
	wanted := quantized || !c.isTaken(position) || c.isNamed(name) || c.options.IndexColumn && isNamedIndex
	unknownExtension := stored.unknownExtension || m.unknownExtension

	// An index or labels are not what a stage is meant for, and neither is one number a row beside lists.
	isKey := facts.columns > 1 && (c.schema.indexes[column] || c.schema.classes[column] != "" && !m.inStruct())
	isScalar := len(stored.levels) == 1 && (facts.hasLists || facts.mayHideLists && stored.element.IsInteger())
	switch {
	case wanted:
	case unknownExtension:
		return nil, "it has an extension type; to use the stored values, give its name under tensors or only", nil
	case c.options.ScalarColumns:
	case isKey:
		return nil, "it holds labels or an index; to use it as a tensor, give its name under tensors or only", nil
	case isScalar:
		return nil, "it has one value a row; to use it as a tensor, give its name under tensors or only", nil
	}
	namedOnly := isKey || isScalar || unknownExtension && !quantized && !c.namedByInput(name)
	candidate = &Candidate{column: stored, Path: m.path, required: quantized}
	candidate.role = format.Column{Name: name, Type: TypeName(m.field), NamedOnly: namedOnly}
	stored.declared = stored.shape.Clone()
	candidate.role.RowShape = Permuted(stored.declared, stored.permutation)

	const sameName = "several columns have this name"
	switch uses := facts.uses[name]; {
	case uses > 1 && wanted:
		return nil, "", fmt.Errorf("%d columns are named %q", uses, name)
	case facts.repeated[name]:
		return nil, sameName, nil
	case uses > 1:
		// One tensor without data represents them all, so that a stage that would take them is refused.
		candidate.Why = sameName
		facts.repeated[name] = true
	}
	return candidate, candidate.Why, nil
}

package arrow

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

func (r *tableReader) namedByInput(column string) bool {
	return r.options.NamedByInput != nil && r.options.NamedByInput(column)
}

// isNamed reports that the user gave the column's exact name, to the input or to a stage.
func (r *tableReader) isNamed(column string) bool {
	return r.namedByInput(column) || r.options.NamedByStage != nil && r.options.NamedByStage(column)
}

// isTaken reports that a column is read whole, and not just some members of it.
func (r *tableReader) isTaken(position int) bool {
	_, taken := slices.BinarySearch(r.taken, position)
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

// chooseColumns sorts the columns that are read into tensors and other columns.
func (r *tableReader) chooseColumns() error {
	fields := r.schema.Fields()
	members := make([][]member, len(fields))
	facts := &schemaFacts{uses: map[string]int{}, repeated: map[string]bool{}, codesOf: map[string]string{}}
	for i, f := range fields {
		var err error
		if members[i], err = membersOf(f, &r.memory); err != nil {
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
		whole := r.options.Takes(facts.owner(f.Name))
		if whole {
			r.taken = append(r.taken, i)
		}
		// Takes is asked about every member, even of a whole column, so that the caller learns which of its globs match.
		leftOut := func(m member) bool { return !r.options.Takes(facts.owner(m.field.Name)) && !whole }
		members[i] = slices.DeleteFunc(members[i], leftOut)
		facts.hasLists = facts.hasLists || slices.ContainsFunc(members[i], member.mayBeListOfNumbers)
		facts.mayHideLists = facts.mayHideLists || slices.ContainsFunc(members[i], member.mayHideLists)
		facts.columns += len(members[i])
	}
	for i, f := range fields {
		if err := r.addColumn(f, i, members[i], facts); err != nil {
			return err
		}
	}
	return nil
}

// addColumn makes a tensor of a column, or of each member that can be one. Unless the column itself is a tensor,
// it is also listed among the other columns.
func (r *tableReader) addColumn(f arrow.Field, position int, members []member, facts *schemaFacts) error {
	other := format.OtherColumn{Name: f.Name, Type: typeName(f), Covered: len(members) > 0}
	taken := r.isTaken(position)
	for _, m := range members {
		l, why, err := r.locatorOf(m, position, facts)
		switch {
		case err != nil:
			return err
		case l == nil && !taken:
			return fmt.Errorf("%q cannot be taken out of its struct: %s; list all of %q under tensors", m.field.Name, why, f.Name)
		case l != nil:
			r.locators = append(r.locators, l)
			if !m.inStruct() && why == "" {
				return nil
			}
			l.role.Parent = f.Name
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
		r.others = append(r.others, position)
		r.otherColumns = append(r.otherColumns, other)
	}
	return nil
}

// locatorOf gives the locator of a member, or else why it is no tensor.
// It gives both for the first of several columns that share a name.
func (r *tableReader) locatorOf(m member, position int, facts *schemaFacts) (l *locator, why string, err error) {
	name := m.field.Name
	c, err := describeColumn(m.field, position)
	switch {
	case err != nil:
		return nil, "", err
	case c != nil:
	case m.field.Metadata.FindKey(quantrecord.Key) >= 0:
		return nil, "", damagedError("column %q has a quantization record and holds no codes", name)
	case m.isAllNull():
		return nil, "all its values are null, so the file does not say what they would be", nil
	default:
		return nil, "its values are not numbers", nil
	}
	_, quantized := facts.codesOf[name]
	column := r.schema.Field(position).Name
	isNamedIndex := r.annotations.indexes[column] && !strings.HasPrefix(column, unnamedIndex)
	// A wanted member is a tensor whatever the defaults say.
	wanted := quantized || !r.isTaken(position) || r.isNamed(name) || r.options.IndexColumn && isNamedIndex
	unknownExtension := c.unknownExtension || m.unknownExtension

	// An index or labels are not what a stage is meant for, and neither is one number a row beside lists.
	isKey := facts.columns > 1 && (r.annotations.indexes[column] || r.annotations.classes[column] != "" && !m.inStruct())
	isScalar := len(c.levels) == 1 && (facts.hasLists || facts.mayHideLists && c.element.IsInteger())
	switch {
	case wanted:
	case unknownExtension:
		return nil, "it has an extension type; to use the stored values, give its name under tensors or only", nil
	case r.options.ScalarColumns:
	case isKey:
		return nil, "it holds labels or an index; to use it as a tensor, give its name under tensors or only", nil
	case isScalar:
		return nil, "it has one value a row; to use it as a tensor, give its name under tensors or only", nil
	}
	namedOnly := isKey || isScalar || unknownExtension && !quantized && !r.namedByInput(name)
	l = &locator{column: c, path: m.path, required: quantized, chunks: chunks{file: r.ipcFile}}
	l.role = format.Column{Name: name, Type: typeName(m.field), NamedOnly: namedOnly}

	const sameName = "several columns have this name"
	switch uses := facts.uses[name]; {
	case uses > 1 && wanted:
		return nil, "", fmt.Errorf("%d columns are named %q", uses, name)
	case facts.repeated[name]:
		return nil, sameName, nil
	case uses > 1:
		// One tensor without data represents them all, so that a stage that would take them is refused.
		l.why = sameName
		facts.repeated[name] = true
	}
	return l, l.why, nil
}

package arrow

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

// tableReader decides from the schema which columns are tensors, and then finds their values.
type tableReader struct {
	*part
	locators []*locator
	riders   []format.OtherColumn
}

func readTable(ctx context.Context, p *part) *format.File {
	defer p.spill.release()
	r := &tableReader{part: p}
	r.chooseColumns()
	r.scan(ctx, func(c *pages, b *batch, firstRow int64) {
		for _, l := range r.locators {
			l.visit(c, b, firstRow)
		}
	})
	p.memory.refund(int64(len(p.dictionaryBlocks) + len(p.batchBlocks)))
	p.dictionaryBlocks, p.batchBlocks = nil, nil

	table := &format.Table{Parts: []format.TablePart{p}, Rows: tensor.All(p.rows), OtherColumns: r.riders, Classes: r.classesRead()}
	const riderCost = 160
	file := &format.File{Native: p, Close: p.close, Table: table, Held: p.memory.used + riderCost*int64(len(r.riders))}
	for _, l := range r.locators {
		file.Tensors = append(file.Tensors, l.tensor(p))
	}
	file.Tensors = restoreQuantization(file.Tensors)
	r.addRangeIndex(file)
	metadata := p.schema.Metadata()
	for i, key := range metadata.Keys() {
		file.Metadata = append(file.Metadata, format.Pair{Key: key, Value: metadata.Values()[i]})
	}
	return file
}

// classesRead gives the class names of the columns that are read, in whole or in part.
func (r *tableReader) classesRead() map[string]string {
	read := map[string]bool{}
	for _, position := range r.taken {
		read[r.schema.Field(position).Name] = true
	}
	for _, l := range r.locators {
		read[l.role.Parent] = true
	}
	classes := maps.Clone(r.annotations.classes)
	maps.DeleteFunc(classes, func(name, _ string) bool { return !read[name] })
	return classes
}

// addRangeIndex makes a column of a named range index wherever the metadata alone could not keep it: beside other files'
// rows, in another format, or for a stage.
func (r *tableReader) addRangeIndex(file *format.File) {
	index := r.annotations.ranged
	if index == nil || r.schema.HasField(index.Name) || !r.options.Takes(index.Name) {
		return
	}
	if r.options.ScalarColumns || r.options.IndexColumn || r.isNamed(index.Name) {
		file.Tensors = append(file.Tensors, index.tensor(r.rows, len(r.taken)+len(r.locators) > 0))
	} else {
		file.Table.RangeIndex = index.Name
	}
}

func (r *tableReader) namedByInput(column string) bool {
	return r.options.NamedByInput != nil && r.options.NamedByInput(column)
}

func (r *tableReader) isNamed(column string) bool {
	return r.namedByInput(column) || r.options.NamedByStage != nil && r.options.NamedByStage(column)
}

// schemaFacts is what the role of one column depends on, of the others.
type schemaFacts struct {
	uses     map[string]int    // how many columns and members have each name
	repeated map[string]bool   // the names of several columns, once one tensor stands for them
	codesOf  map[string]string // the column of codes that a column is, or holds the parameters of
	// Of the columns that are read:
	columns      int
	hasLists     bool
	mayHideLists bool // some column may stand for lists of numbers, without showing any
}

func (f *schemaFacts) owner(name string) string { return cmp.Or(f.codesOf[name], name) }

// chooseColumns sorts the columns that are read into tensors and riders.
func (r *tableReader) chooseColumns() {
	fields := r.schema.Fields()
	members := make([][]member, len(fields))
	facts := &schemaFacts{uses: map[string]int{}, repeated: map[string]bool{}, codesOf: map[string]string{}}
	for i, f := range fields {
		members[i] = membersOf(f, &r.memory)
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
		// Takes sees every member, so that the caller knows which of its globs match.
		members[i] = slices.DeleteFunc(members[i], func(m member) bool { return !r.options.Takes(facts.owner(m.field.Name)) && !whole })
		facts.hasLists = facts.hasLists || slices.ContainsFunc(members[i], member.mayBeListOfNumbers)
		facts.mayHideLists = facts.mayHideLists || slices.ContainsFunc(members[i], member.mayHideLists)
		facts.columns += len(members[i])
	}
	for i, f := range fields {
		r.addColumn(f, i, members[i], facts)
	}
}

// addColumn makes tensors of a column or its members, and a rider of what those cannot stand for.
func (r *tableReader) addColumn(f arrow.Field, position int, members []member, facts *schemaFacts) {
	rider := format.OtherColumn{Name: f.Name, Type: typeName(f), Covered: len(members) > 0}
	_, taken := slices.BinarySearch(r.taken, position)
	for _, m := range members {
		l, why := r.locatorOf(m, position, facts)
		if l == nil {
			if !taken {
				failf("%q cannot be taken out of its struct: %s; list all of %q under tensors", m.field.Name, why, f.Name)
			}
			rider.Why, rider.Covered = why, false
			continue
		}
		r.locators = append(r.locators, l)
		if !m.inStruct() && l.why == "" {
			return
		}
		l.role.Parent = f.Name
		if l.why != "" {
			rider.Why, rider.Covered = l.why, false
		}
	}
	if len(members) == 0 || members[0].inStruct() {
		rider.Why = "it holds structs, whose numbers have dotted names"
	}
	if taken {
		r.part.riders = append(r.part.riders, position)
		r.riders = append(r.riders, rider)
	}
}

// locatorOf gives nil and the reason for a member that is no tensor.
func (r *tableReader) locatorOf(m member, position int, facts *schemaFacts) (_ *locator, why string) {
	name := m.field.Name
	c := describeColumn(m.field, position)
	if c == nil {
		if m.field.Metadata.FindKey(quantrecord.Key) >= 0 {
			damaged("column %q has a quantization record and holds no codes", name)
		}
		if m.isAllNull() {
			return nil, "all its values are null, so the file does not say what they would be"
		}
		return nil, "its values are not numbers"
	}
	_, quantized := facts.codesOf[name]
	column := r.schema.Field(position).Name
	_, taken := slices.BinarySearch(r.taken, position)
	isNamedIndex := r.annotations.indexes[column] && !strings.HasPrefix(column, unnamedIndex)
	named := quantized || r.namedByInput(name)
	wanted := quantized || !taken || r.isNamed(name) || r.options.IndexColumn && isNamedIndex
	foreign := c.foreign || m.foreign

	// Keys and labels are not the table's data, and neither is one number a row beside lists.
	isKey := facts.columns > 1 && (r.annotations.indexes[column] || r.annotations.classes[column] != "" && !m.inStruct())
	isScalar := len(c.levels) == 1 && (facts.hasLists || facts.mayHideLists && c.element.IsInteger())
	secondary := isKey || isScalar
	why = "it has one value a row; to use it as a tensor, give its name under tensors or only"
	if isKey {
		why = "it holds labels or an index; to use it as a tensor, give its name under tensors or only"
	}
	switch {
	case wanted:
	case foreign:
		return nil, "it has an extension type; to use the stored values, give its name under tensors or only"
	case secondary && !r.options.ScalarColumns:
		return nil, why
	}
	l := &locator{column: c, path: m.path, required: quantized, chunks: chunks{part: r.part}}
	l.role = format.Column{Name: name, Type: typeName(m.field), NamedOnly: secondary || foreign && !named}
	switch uses := facts.uses[name]; {
	case uses > 1 && wanted:
		failf("%d columns are named %q", uses, name)
	case facts.repeated[name]:
		return nil, sameName
	case uses > 1:
		// One tensor without data stands for them all, so that a stage that would take them is refused.
		l.why, facts.repeated[name] = sameName, true
	}
	return l, ""
}

const sameName = "several columns have this name"

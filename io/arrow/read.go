package arrow

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

// tableReader decides from the schema which columns are tensors, and then finds their values.
type tableReader struct {
	*part
	locators []*locator
	riders   []format.Rider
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
	p.dictionaryBlocks, p.batchBlocks = nil, nil

	table := &format.Table{Parts: []format.TablePart{p}, Rows: tensor.All(p.rows), Riders: r.riders}
	file := &format.File{Native: p, Close: p.close, Table: table}
	for _, l := range r.locators {
		file.Tensors = append(file.Tensors, l.tensor(p))
	}
	file.Tensors = restoreQuantization(file.Tensors)
	metadata := withoutKeys(p.schema.Metadata(), datasetsKey, pandasKey)
	for i, key := range metadata.Keys() {
		file.Metadata = append(file.Metadata, format.Pair{Key: key, Value: metadata.Values()[i]})
	}
	return file
}

// schemaFacts is what the role of one column depends on, of the others.
type schemaFacts struct {
	uses     map[string]int    // how many columns and members have each name
	codesOf  map[string]string // the column of codes that a column is, or holds the parameters of
	hasLists bool              // among the columns that are read
}

func (f *schemaFacts) owner(name string) string { return cmp.Or(f.codesOf[name], name) }

// chooseColumns sorts the columns that are read into tensors and riders.
func (r *tableReader) chooseColumns() {
	fields := r.schema.Fields()
	members := make([][]member, len(fields))
	facts := &schemaFacts{uses: map[string]int{}, codesOf: map[string]string{}}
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
		if r.options.Takes(facts.owner(f.Name)) {
			r.taken = append(r.taken, i)
		} else {
			members[i] = slices.DeleteFunc(members[i], func(m member) bool { return !r.options.Takes(facts.owner(m.field.Name)) })
		}
		facts.hasLists = facts.hasLists || slices.ContainsFunc(members[i], member.mayBeListOfNumbers)
	}
	for i, f := range fields {
		r.addColumn(f, i, members[i], facts)
	}
}

// addColumn makes tensors of a column or its members, and a rider of what those cannot stand for.
func (r *tableReader) addColumn(f arrow.Field, position int, members []member, facts *schemaFacts) {
	rider := format.Rider{Name: f.Name, Type: typeName(f), Covered: len(members) > 0}
	for _, m := range members {
		l, why := r.locatorOf(m, position, facts)
		if l == nil {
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
	if _, taken := slices.BinarySearch(r.taken, position); taken {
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
	named := quantized || r.options.Named != nil && r.options.Named(name)
	wanted := named || r.options.Wanted != nil && r.options.Wanted(name)
	foreign := c.foreign || m.foreign
	besideLists := len(c.levels) == 1 && facts.hasLists
	switch {
	case wanted:
	case foreign:
		return nil, "it has an extension type; name it to use the stored values"
	case besideLists && !r.options.ScalarColumns:
		return nil, "it has one value a row; name it to use it as a tensor"
	}
	l := &locator{column: c, path: m.path, required: quantized, chunks: chunks{part: r.part}}
	l.role = format.Column{Name: name, Type: typeName(m.field), NamedOnly: besideLists || foreign && !named}
	switch uses := facts.uses[name]; {
	case uses > 1 && wanted:
		failf("%d columns are named %q", uses, name)
	case uses == 0:
		return nil, sameName
	case uses > 1:
		// One tensor without data stands for them all, so that a stage that would take them is refused.
		l.why, facts.uses[name] = sameName, 0
	}
	return l, ""
}

const sameName = "another column has the same name"

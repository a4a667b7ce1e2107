package arrow

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
)

// This file keeps the metadata of datasets and pandas true to the columns that are written.

// description is an annotation, ready to be edited for any number of outputs.
type description struct {
	annotation
	invalid string              // the text, if it is no JSON object
	root    jsonText            // with an empty list of columns
	columns map[string]jsonText // by name; nil if it lists none
}

// describe reads the annotations again, when the first output needs them.
func (p *part) describe() (list []description, err error) {
	defer catch(&err)
	for _, a := range p.annotations.list {
		list = append(list, p.readDescription(a))
	}
	return list, nil
}

func (p *part) readDescription(a annotation) description {
	defer p.options.Pool.Reserve(4 * a.length)()
	text := make([]byte, a.length)
	check(format.ReadFull(p.in, text, p.schemaOffset+a.offset, "its schema"))
	d := description{annotation: a, root: parseJSON(text)}
	add := func(name, entry jsonText) {
		if name.isString() && p.schema.HasField(string(name.unquoted())) {
			d.columns[string(name.unquoted())] = entry
		}
	}
	info := d.root.get("info")
	features, entries := info.get("features"), d.root.get("columns")
	switch {
	case !d.root.isObject():
		d.invalid, d.root = string(text), nil
	case a.key == datasetsKey && features.isObject():
		d.columns = map[string]jsonText{}
		for name, feature := range features.members() {
			add(name, feature)
		}
		d.root = d.root.with("info", info.with("features", jsonText("{}")))
	case a.key == pandasKey && entries.isArray():
		d.columns = map[string]jsonText{}
		for entry := range entries.items() {
			name := entry.get("field_name")
			if !name.isString() {
				name = entry.get("name")
			}
			add(name, entry)
		}
		d.root = d.root.with("columns", jsonText("[]")).with("index_columns", p.possibleIndexes(d.root))
	}
	return d
}

// possibleIndexes leaves out what cannot be an index of this table, so that no output has to pass over it.
func (p *part) possibleIndexes(root jsonText) jsonText {
	indexes := jsonText("[")
	room := p.schema.NumFields() + 1 // each index is a column, or the one range
	for index := range root.get("index_columns").items() {
		if room > 0 && (!index.isString() || p.schema.HasField(string(index.unquoted()))) {
			indexes, room = indexes.add(index), room-1
		}
	}
	return append(indexes, ']')
}

// findDescriptions takes those of the file that the table came from, if it is Arrow.
func (p *tablePlan) findDescriptions(file *format.File) {
	source, ok := file.Native.(*part)
	if !ok && len(p.riders.parts) > 0 {
		source, ok = p.riders.parts[0], true
	}
	if !ok {
		return
	}
	var err error
	p.descriptions, err = source.descriptions()
	check(err)
	for _, d := range p.descriptions {
		p.memory.spend(d.length, "the schema")
	}
}

// schemaMetadata is made each time that it is needed, since a split holds the plans of all its files at once.
func (p *tablePlan) schemaMetadata() arrow.Metadata {
	var keys, values []string
	for _, pair := range p.metadata {
		keys, values = append(keys, pair.Key), append(values, pair.Value)
	}
	for _, d := range p.descriptions {
		text := d.invalid
		switch {
		case d.root == nil:
		case d.key == datasetsKey:
			text = string(p.updatedDatasets(d))
		default:
			text = string(p.updatedPandas(d))
		}
		at := min(d.position, len(keys))
		keys, values = slices.Insert(keys, at, d.key), slices.Insert(values, at, text)
	}
	return arrow.NewMetadata(keys, values)
}

// formerName gives the name that the column had in the input, and whether it still has its type.
func (o *output) formerName() (name string, sameAsBefore bool) {
	switch {
	case o.tensor == nil:
		return o.readAs, true
	case o.origin == nil:
		return o.field.Name, false
	}
	return o.origin.name(), sameType(o.origin.levels[0], o.field) && o.origin.element == o.tensor.Type
}

func (p *tablePlan) updatedDatasets(d description) jsonText {
	root := d.root.with("fingerprint", nil) // datasets would take cached results of the old data for the new
	if d.columns == nil {
		return root
	}
	features := jsonText("{")
	for _, o := range p.outputs {
		name, same := o.formerName()
		feature := d.columns[name]
		if !same {
			feature = parseJSON([]byte(o.datasetsFeature()))
		}
		if len(feature) > 0 {
			features = features.addMember(marshal(o.field.Name), feature)
		}
	}
	return root.with("info", root.get("info").with("features", append(features, '}')))
}

// datasetsFeature describes a tensor column, or gives "" if datasets has no such type.
func (o *output) datasetsFeature() string {
	t := o.tensor
	name, _ := extensionOf(o.field)
	if arrowType(t.Type) == nil || name == tensorExtension || isListView(o.field.Type) {
		return ""
	}
	if row := t.Shape[1:]; name != "" {
		return fmt.Sprintf(`{"shape":%s,"dtype":%q,"_type":"Array%dD"}`, o.origin.arrayShape(row), t.Type, len(row))
	}
	var describe func(arrow.DataType) string
	describe = func(level arrow.DataType) string {
		// Sequence is the spelling that datasets reads both before and since version 4.
		switch list := level.(type) {
		case *arrow.FixedSizeListType:
			return fmt.Sprintf(`{"feature":%s,"length":%d,"_type":"Sequence"}`, describe(list.Elem()), list.Len())
		case *arrow.ListType:
			return fmt.Sprintf(`{"feature":%s,"_type":"Sequence"}`, describe(list.Elem()))
		case *arrow.LargeListType:
			return fmt.Sprintf(`{"feature":%s,"_type":"LargeList"}`, describe(list.Elem()))
		}
		return fmt.Sprintf(`{"dtype":%q,"_type":"Value"}`, t.Type)
	}
	return describe(o.field.Type)
}

func (p *tablePlan) updatedPandas(d description) jsonText {
	if d.columns == nil {
		return d.root
	}
	entries, renamed, relabelled := jsonText("["), map[string]string{}, false
	for _, o := range p.outputs {
		name, same := o.formerName()
		entry := d.columns[name]
		if entry == nil && o.tensor == nil {
			continue
		}
		isNew := entry == nil
		if isNew || name != o.field.Name {
			relabelled = true
			entry = entry.with("name", marshal(o.field.Name)).with("field_name", marshal(o.field.Name))
		}
		if isNew || !same {
			pandasType, numpyType := o.pandasTypes()
			entry = entry.with("pandas_type", marshal(pandasType)).with("numpy_type", marshal(numpyType)).with("metadata", jsonText("null"))
		}
		entries, renamed[name] = entries.add(entry), o.field.Name
	}
	root := d.root.with("index_columns", p.pandasIndexes(d, renamed))
	if relabelled && !hasTextLabels(root) {
		root = root.with("column_indexes", jsonText("[]")) // a new name may not be of the labels' type
	}
	return root.with("columns", append(entries, ']'))
}

// pandasIndexes lists the frame's indexes. renamed has the new name of each column that is written.
func (p *tablePlan) pandasIndexes(d description, renamed map[string]string) jsonText {
	kept := jsonText("[")
	for index := range d.root.get("index_columns").items() {
		isColumn, name := index.isString(), index.unquoted()
		if !isColumn {
			name = index.get("name").unquoted() // the reader may have made a column of it
		}
		newName, written := renamed[string(name)]
		if written && (isColumn || len(name) > 0 && d.columns[string(name)] == nil) {
			kept = kept.add(marshal(newName))
		} else if !isColumn {
			kept = kept.add(p.pandasRange(index))
		}
	}
	return append(kept, ']')
}

// hasTextLabels reports that a frame's column labels are text, or have no stated type.
func hasTextLabels(root jsonText) bool {
	levels := 0
	for level := range root.get("column_indexes").items() {
		levels++
		if levels > 1 || string(level.get("pandas_type")) != `"unicode"` {
			return false
		}
	}
	return true
}

func (o *output) pandasTypes() (pandasType, numpyType string) {
	pandasType, numpyType = o.tensor.Type.String(), o.tensor.Type.String()
	if arrowType(o.tensor.Type) == nil {
		pandasType, numpyType = "bytes", "object"
	}
	if name, _ := extensionOf(o.field); name != "" && isList(o.field.Type) {
		return "object", "object"
	}
	for range o.tensor.Shape[1:] {
		pandasType, numpyType = "list["+pandasType+"]", "object"
	}
	return pandasType, numpyType
}

// pandasRange keeps each row's label, as iloc does. Joined files are numbered afresh.
func (p *tablePlan) pandasRange(index jsonText) jsonText {
	start, step, ok := rangeOf(index)
	if !ok {
		return index
	}
	if rows := p.riders.rows; len(p.riders.parts) == 1 && rows.Count == p.rows && rows.Step != 0 {
		start, step = start+rows.Start*step, step*rows.Step
	} else {
		start, step, index = 0, 1, index.with("name", jsonText("null")) // these are not the ids that had the name
	}
	number := func(n int64) jsonText { return strconv.AppendInt(nil, n, 10) }
	return index.with("start", number(start)).with("stop", number(start+p.rows*step)).with("step", number(step))
}

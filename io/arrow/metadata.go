package arrow

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
)

// The schema metadata under these keys describes the columns, so it stays with Arrow and is kept true.
const (
	datasetsKey = "huggingface"
	pandasKey   = "pandas"
)

// object is a JSON object whose values are left as they are unless replaced.
type object map[string]json.RawMessage

func decode[T any](text json.RawMessage) (value T, ok bool) {
	ok = json.Unmarshal(text, &value) == nil && string(text) != "null"
	return value, ok
}

func (p *tablePlan) schemaMetadata(file *format.File) arrow.Metadata {
	var keys, values []string
	for _, pair := range file.Metadata {
		keys, values = append(keys, pair.Key), append(values, pair.Value)
	}
	source, ok := file.Native.(*part)
	if !ok && len(p.riders.parts) > 0 {
		source, ok = p.riders.parts[0], true
	}
	if !ok {
		return arrow.NewMetadata(keys, values)
	}
	original := source.schema.Metadata()
	for i, key := range original.Keys() {
		if key != datasetsKey && key != pandasKey {
			continue
		}
		text := original.Values()[i]
		if root, ok := decode[object](json.RawMessage(strings.TrimSpace(text))); ok {
			if key == datasetsKey {
				p.updateDatasets(root)
			} else {
				p.updatePandas(root)
			}
			text = string(marshal(root))
		}
		at := min(i, len(keys))
		keys, values = slices.Insert(keys, at, key), slices.Insert(values, at, text)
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

func (p *tablePlan) updateDatasets(root object) {
	delete(root, "fingerprint") // datasets would take cached results of the old data for the new
	info, _ := decode[object](root["info"])
	before, ok := decode[object](info["features"])
	if !ok {
		return
	}
	var features []string // a map would lose the order of the columns
	for _, o := range p.outputs {
		name, same := o.formerName()
		feature := string(before[name])
		if !same {
			feature = o.datasetsFeature()
		}
		if feature != "" {
			features = append(features, string(marshal(o.field.Name))+":"+feature)
		}
	}
	info["features"] = json.RawMessage("{" + strings.Join(features, ",") + "}")
	root["info"] = marshal(info)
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

func (p *tablePlan) updatePandas(root object) {
	entries, ok := decode[[]object](root["columns"])
	if !ok {
		return
	}
	before := map[string]object{}
	for _, entry := range entries {
		if name, ok := decode[string](entry["field_name"]); ok {
			before[name] = entry
		} else if name, ok := decode[string](entry["name"]); ok {
			before[name] = entry
		}
	}
	entries = []object{}
	renamed := map[string]string{}
	for _, o := range p.outputs {
		name, same := o.formerName()
		entry := before[name]
		if entry == nil && o.tensor == nil {
			continue
		}
		if entry == nil {
			entry, same = object{}, false
		}
		if len(entry) == 0 || name != o.field.Name {
			keepOnlyTextLabels(root)
			entry["name"], entry["field_name"] = marshal(o.field.Name), marshal(o.field.Name)
		}
		if !same {
			pandasType, numpyType := o.pandasTypes()
			entry["pandas_type"], entry["numpy_type"], entry["metadata"] = marshal(pandasType), marshal(numpyType), json.RawMessage("null")
		}
		entries, renamed[name] = append(entries, entry), o.field.Name
	}
	root["columns"] = marshal(entries)

	indexes, _ := decode[[]json.RawMessage](root["index_columns"])
	kept := []json.RawMessage{}
	for _, index := range indexes {
		name, isColumn := decode[string](index)
		if ranged, _ := decode[rangeIndex](index); !isColumn {
			name = ranged.Name // the reader may have made a column of it
		}
		if newName, written := renamed[name]; written && (isColumn || name != "" && before[name] == nil) {
			kept = append(kept, marshal(newName))
		} else if !isColumn {
			kept = append(kept, p.pandasRange(index))
		}
	}
	root["index_columns"] = marshal(kept)
}

// keepOnlyTextLabels drops the type of a frame's column labels unless it is text, since a new name may not be of it.
func keepOnlyTextLabels(root object) {
	levels, _ := decode[[]object](root["column_indexes"])
	if len(levels) > 1 || len(levels) == 1 && string(levels[0]["pandas_type"]) != `"unicode"` {
		root["column_indexes"] = json.RawMessage("[]")
	}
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
func (p *tablePlan) pandasRange(text json.RawMessage) json.RawMessage {
	index, _ := decode[object](text)
	start, hasStart := decode[int64](index["start"])
	step, hasStep := decode[int64](index["step"])
	if !hasStart || !hasStep {
		return text
	}
	if rows := p.riders.rows; len(p.riders.parts) == 1 && rows.Count == p.rows && rows.Step != 0 {
		start, step = start+rows.Start*step, step*rows.Step
	} else {
		start, step, index["name"] = 0, 1, json.RawMessage("null") // these are not the ids that had the name
	}
	index["start"], index["stop"], index["step"] = marshal(start), marshal(start+p.rows*step), marshal(step)
	return marshal(index)
}

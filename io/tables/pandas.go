package tables

import (
	"strconv"
	"strings"
)

// This file updates the annotation of pandas.

func (p *Plan) updatedPandas(d Description) jsonText {
	if d.columns == nil {
		return d.root
	}
	entries := jsonText("[")
	renamed := map[string]string{}
	relabelled := false
	for _, o := range p.Outputs {
		name, same := o.formerName()
		entry := d.columns[name]
		if entry == nil && o.Tensor == nil {
			continue
		}
		isNew := entry == nil
		if isNew || name != o.Field.Name {
			relabelled = true
			entry = entry.with("name", quoted(o.Field.Name)).with("field_name", quoted(o.Field.Name))
		}
		if isNew || !same {
			pandasType, numpyType := o.pandasTypes()
			numpyType = inFamilyOf(string(entry.get("numpy_type").unquoted()), numpyType)
			entry = entry.with("pandas_type", quoted(pandasType)).with("numpy_type", quoted(numpyType))
			entry = entry.with("metadata", jsonText("null"))
		}
		entries = entries.add(entry)
		renamed[name] = o.Field.Name
	}
	root := d.root.with("index_columns", p.pandasIndexes(d, renamed))
	if relabelled && !hasTextLabels(root) {
		root = root.with("column_indexes", jsonText("[]")) // they state the labels' type, which a new name may not have
	}
	return root.with("columns", append(entries, ']'))
}

// pandasIndexes lists the frame's indexes. renamed has the new name of each column that is written.
func (p *Plan) pandasIndexes(d Description, renamed map[string]string) jsonText {
	kept := jsonText("[")
	for index := range d.root.get("index_columns").items() {
		isColumn := index.isString()
		name := index.unquoted()
		if !isColumn {
			name = index.get("name").unquoted() // the reader may have made a column of it
		}
		newName, written := renamed[string(name)]
		if written && (isColumn || len(name) > 0 && d.columns[string(name)] == nil) {
			kept = kept.add(quoted(newName))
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

func (o *Output) pandasTypes() (pandasType, numpyType string) {
	pandasType, numpyType = o.Tensor.Type.String(), o.Tensor.Type.String()
	if ArrowType(o.Tensor.Type) == nil {
		pandasType, numpyType = "bytes", "object"
	}
	if name, _ := ExtensionOf(o.Field); name != "" && IsList(o.Field.Type) {
		return "object", "object"
	}
	for range o.Row {
		pandasType, numpyType = "list["+pandasType+"]", "object"
	}
	return pandasType, numpyType
}

// inFamilyOf gives the pandas type for a NumPy one that can hold nulls as an earlier type could.
// pandas would load plain integers with a null as float64, and round them.
func inFamilyOf(earlier, numpyType string) string {
	isMasked := earlier == "boolean" || strings.HasPrefix(earlier, "Int") || strings.HasPrefix(earlier, "UInt") || strings.HasPrefix(earlier, "Float")
	switch {
	case numpyType == "object":
	case strings.HasSuffix(earlier, "[pyarrow]"):
		return numpyType + "[pyarrow]"
	case isMasked && numpyType != "float16":
		return strings.NewReplacer("bool", "boolean", "uint", "UInt", "int", "Int", "float", "Float").Replace(numpyType)
	}
	return numpyType
}

// pandasRange updates a range index so that each row keeps its label, as with iloc.
// Joined files and shuffled rows are numbered afresh.
func (p *Plan) pandasRange(index jsonText) jsonText {
	start, step, ok := rangeOf(index)
	if !ok {
		return index
	}
	if rows := p.Others.Rows; len(p.Others.Sources) == 1 && !p.Others.Renumbered && rows.Count == p.Rows && rows.Step != 0 {
		start, step = start+rows.Start*step, step*rows.Step
	} else {
		start, step = 0, 1
		index = index.with("name", jsonText("null")) // the new numbers are not the ids that had the name
	}
	number := func(n int64) jsonText { return strconv.AppendInt(nil, n, 10) }
	return index.with("start", number(start)).with("stop", number(start+p.Rows*step)).with("step", number(step))
}

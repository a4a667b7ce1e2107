package tables

import (
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// This file updates the annotations of datasets and pandas, so that they describe the columns that are written.

// Description is an annotation that has been parsed, so that it can be edited for any number of outputs.
type Description struct {
	annotation
	invalid string              // the text, if it is not a JSON object; it is then written as it is
	root    jsonText            // the object, with its list of columns emptied
	columns map[string]jsonText // the entries of that list, by name; nil if it has no such list
}

// Described is a format.Native or a format.TableSource that can give the annotations of its file.
type Described interface {
	Descriptions() ([]Description, error)
}

// Descriptions reads the annotations again, when the first output needs them.
func (s *Schema) Descriptions(from io.ReaderAt, pool *store.Pool) ([]Description, error) {
	var list []Description
	for _, a := range s.annotations {
		d, err := s.readDescription(a, from, pool)
		if err != nil {
			return nil, err
		}
		list = append(list, d)
	}
	return list, nil
}

func (s *Schema) readDescription(a annotation, from io.ReaderAt, pool *store.Pool) (Description, error) {
	defer pool.Reserve(4 * a.length)()
	text := make([]byte, a.length)
	if err := format.ReadFull(from, text, a.offset, "its schema"); err != nil {
		return Description{}, err
	}
	d := Description{annotation: a, root: parseJSON(text)}
	add := func(name, entry jsonText) {
		if name.isString() && s.HasField(string(name.unquoted())) {
			d.columns[string(name.unquoted())] = entry
		}
	}
	info := d.root.get("info")
	features, entries := info.get("features"), d.root.get("columns")
	switch {
	case !d.root.isObject():
		d.invalid = string(text)
		d.root = nil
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
		d.root = d.root.with("columns", jsonText("[]")).with("index_columns", s.possibleIndexes(d.root))
	}
	return d, nil
}

// possibleIndexes gives the entries of index_columns that can apply to this table. A file may list millions of others,
// which each piece of a split would have to skip.
func (s *Schema) possibleIndexes(root jsonText) jsonText {
	indexes := jsonText("[")
	room := s.NumFields() + 1 // each index is a column, or the one range
	for index := range root.get("index_columns").items() {
		if room > 0 && (!index.isString() || s.HasField(string(index.unquoted()))) {
			indexes = indexes.add(index)
			room--
		}
	}
	return append(indexes, ']')
}

// findDescriptions takes the annotations of the file that the table came from.
func (p *Plan) findDescriptions(file *format.File, memory *Budget) error {
	origin, _ := file.Native.(Described)
	if origin == nil && len(p.Others.Sources) > 0 {
		origin, _ = p.Others.Sources[0].TableSource.(Described)
	}
	if origin == nil {
		return nil
	}
	descriptions, err := origin.Descriptions()
	if err != nil {
		return err
	}
	p.descriptions = descriptions
	for _, d := range descriptions {
		if err := memory.Spend(d.length, TheSchema); err != nil {
			return err
		}
	}
	return nil
}

// schemaMetadata gives the output's metadata. It is not kept, since a split holds the plans of all its files at once.
func (p *Plan) schemaMetadata() arrow.Metadata {
	var keys, values []string
	for _, pair := range p.metadata {
		keys = append(keys, pair.Key)
		values = append(values, pair.Value)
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
		keys = slices.Insert(keys, at, d.key)
		values = slices.Insert(values, at, text)
	}
	return arrow.NewMetadata(keys, values)
}

// formerName gives the name that the column had in the input, and whether it still has its type.
func (o *Output) formerName() (name string, sameAsBefore bool) {
	switch {
	case o.Tensor == nil:
		return o.inputName, true
	case o.origin == nil:
		return o.Field.Name, false
	}
	return o.origin.name(), SameType(o.origin.levels[0], o.Field) && o.origin.element == o.Tensor.Type
}

package arrow

import (
	"bytes"
	"slices"
)

// Hugging Face datasets and pandas describe the columns in JSON, under these keys of the schema's metadata.
// Such a text is called an annotation here. This file reads them, and annotations_write.go updates them for an output.
const (
	datasetsKey = "huggingface"
	pandasKey   = "pandas"
)

// annotation says where the text under one of those keys is. The text itself is not kept:
// it may take megabytes in each file of a join, and only that of one file is written.
type annotation struct {
	key            string
	position       int   // among the schema's keys
	offset, length int64 // in the flatbuffer that holds the schema
}

// annotations is what a reader needs to know from them.
type annotations struct {
	list       []annotation
	classes    map[string]string // the class names of each column that holds labels, as JSON
	indexes    map[string]bool   // the columns of a pandas index
	rangeIndex *rangeIndex       // set only if it has a name
}

// unnamedIndex starts the column name under which pandas stores an index that has no name.
const unnamedIndex = "__index_level_"

// readAnnotations keeps only what concerns the columns that the schema has.
func (f *ipcFile) readAnnotations(schema flatTable) error {
	a := &f.annotations
	*a = annotations{classes: map[string]string{}, indexes: map[string]bool{}}
	position := -1
	for pair := range schema.tables(schemaMetadataSlot) {
		position++
		key := string(pair.text(pairKeySlot))
		repeated := slices.ContainsFunc(a.list, func(earlier annotation) bool { return earlier.key == key })
		if key != datasetsKey && key != pandasKey || repeated {
			continue
		}
		text := pair.text(pairValueSlot)
		offset := pair.table(pairValueSlot).at + 4 // after the string's length
		a.list = append(a.list, annotation{key, position, offset, int64(len(text))})
		f.memory.refund(2 * int64(len(text))) // what walkSchema counted for it
		if key == pandasKey {
			f.readIndexes(text)
		} else if err := f.readClasses(text); err != nil {
			return err
		}
	}
	return schema.err
}

const classLabel = `"ClassLabel"`

func (f *ipcFile) readClasses(text []byte) error {
	if !bytes.Contains(text, []byte(classLabel)) {
		return nil
	}
	for name, feature := range parseJSON(text).get("info").get("features").members() {
		if !bytes.Contains(feature, []byte(classLabel)) || !f.schema.HasField(string(name.unquoted())) {
			continue
		}
		if err := f.keepClasses(string(name.unquoted()), classNames(feature)); err != nil {
			return err
		}
	}
	return nil
}

// keepClasses records the class names of a column. The files of a join share one copy of equal names.
func (f *ipcFile) keepClasses(column, names string) error {
	if names == "" {
		return nil
	}
	if shared := f.options.Schemas; shared != nil {
		if earlier, found := shared.LoadOrStore(names, names); found {
			f.annotations.classes[column] = earlier.(string)
			return nil
		}
	}
	f.annotations.classes[column] = names
	return f.memory.spend(int64(len(names)), "the list of class names")
}

// classNames gives the names of every ClassLabel in a feature, at any depth.
// It scans the text once, since descending level by level would take quadratic time for deep nesting.
func classNames(feature jsonText) string {
	const key = `"names":`
	var found []byte
	for i := 0; i < len(feature); i++ {
		switch {
		case bytes.HasPrefix(feature[i:], []byte(key+"[")):
			names := feature[i+len(key):].first()
			found = append(append(found, ' '), respelled(names)...)
			i += len(key) + len(names) - 1
		case feature[i] == '"':
			i = feature.closingQuote(i)
		}
	}
	return string(bytes.TrimSpace(found))
}

// respelled gives the list with its strings escaped in one way, so that equal lists have equal text.
func respelled(names jsonText) jsonText {
	list := append(make(jsonText, 0, len(names)), '[')
	for name := range names.items() {
		if name.isString() && bytes.ContainsAny(name, "\\<>&\u2028\u2029") {
			name = quoted(string(name.unquoted()))
		}
		list = list.add(name)
	}
	return append(list, ']')
}

func (f *ipcFile) readIndexes(text []byte) {
	for index := range parseJSON(text).get("index_columns").items() {
		if index.isString() && f.schema.HasField(string(index.unquoted())) {
			f.annotations.indexes[string(index.unquoted())] = true
		}
		name := index.get("name").unquoted()
		if start, step, ok := rangeOf(index); ok && len(name) > 0 {
			f.annotations.rangeIndex = &rangeIndex{string(name), start, step}
		}
	}
}

package tables

import (
	"bytes"
	"iter"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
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
	offset, length int64 // in what Schema.Descriptions will read
}

// Schema is a table's schema without the text of its annotations, and what a reader needs to know from them.
type Schema struct {
	*arrow.Schema
	annotations []annotation
	classes     map[string]string // the class names of each column that holds labels, as JSON
	indexes     map[string]bool   // the columns of a pandas index
	rangeIndex  *rangeIndex       // set only if it has a name
}

// Entry is one key of a schema's metadata, with its text.
type Entry struct {
	Key  string
	Text []byte
	// Offset says where Schema.Descriptions will find the text again.
	Offset int64
}

// unnamedIndex starts the column name under which pandas stores an index that has no name.
const unnamedIndex = "__index_level_"

// NewSchema reads the annotations among the entries of a schema's metadata. It keeps only what concerns the columns that
// the schema has. The caller has spent twice the length of each text, which this refunds. shared is ReadOptions.Schemas.
func NewSchema(decoded *arrow.Schema, entries iter.Seq[Entry], shared *sync.Map, memory *Budget) (*Schema, error) {
	s := &Schema{Schema: decoded, classes: map[string]string{}, indexes: map[string]bool{}}
	if kept := WithoutKeys(decoded.Metadata(), datasetsKey, pandasKey); kept.Len() < decoded.Metadata().Len() {
		s.Schema = arrow.NewSchema(decoded.Fields(), &kept)
	}
	position := -1
	for entry := range entries {
		position++
		repeated := slices.ContainsFunc(s.annotations, func(earlier annotation) bool { return earlier.key == entry.Key })
		if entry.Key != datasetsKey && entry.Key != pandasKey || repeated {
			continue
		}
		length := int64(len(entry.Text))
		s.annotations = append(s.annotations, annotation{entry.Key, position, entry.Offset, length})
		memory.Refund(2 * length)
		if entry.Key == pandasKey {
			s.readIndexes(entry.Text)
		} else if err := s.readClasses(entry.Text, shared, memory); err != nil {
			return nil, err
		}
	}
	return s, nil
}

const classLabel = `"ClassLabel"`

func (s *Schema) readClasses(text []byte, shared *sync.Map, memory *Budget) error {
	if !bytes.Contains(text, []byte(classLabel)) {
		return nil
	}
	for name, feature := range parseJSON(text).get("info").get("features").members() {
		if !bytes.Contains(feature, []byte(classLabel)) || !s.HasField(string(name.unquoted())) {
			continue
		}
		if err := s.keepClasses(string(name.unquoted()), classNames(feature), shared, memory); err != nil {
			return err
		}
	}
	return nil
}

// keepClasses records the class names of a column. The files of a join share one copy of equal names.
func (s *Schema) keepClasses(column, names string, shared *sync.Map, memory *Budget) error {
	if names == "" {
		return nil
	}
	if shared != nil {
		if earlier, found := shared.LoadOrStore(names, names); found {
			s.classes[column] = earlier.(string)
			return nil
		}
	}
	s.classes[column] = names
	return memory.Spend(int64(len(names)), "the list of class names")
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

func (s *Schema) readIndexes(text []byte) {
	for index := range parseJSON(text).get("index_columns").items() {
		if index.isString() && s.HasField(string(index.unquoted())) {
			s.indexes[string(index.unquoted())] = true
		}
		name := index.get("name").unquoted()
		if start, step, ok := rangeOf(index); ok && len(name) > 0 {
			s.rangeIndex = &rangeIndex{string(name), start, step}
		}
	}
}

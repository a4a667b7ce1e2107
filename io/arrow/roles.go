package arrow

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// The schema metadata under these keys describes the columns, so it stays with Arrow and is kept true.
const (
	datasetsKey = "huggingface"
	pandasKey   = "pandas"
)

// annotation says where the text under one of those keys is. It may be megabytes in each file of a join,
// and only that of one is written, so no reader keeps it.
type annotation struct {
	key            string
	position       int   // among the schema's keys
	offset, length int64 // in the flatbuffer that holds the schema
}

// annotations is what datasets and pandas say of the columns, in the schema's metadata.
type annotations struct {
	list []annotation
	// classes has the class names of each column that holds labels, as JSON.
	classes map[string]string
	indexes map[string]bool // the columns of a pandas index
	ranged  *rangeIndex
}

// rangeIndex is a pandas index of evenly spaced integers, which pandas describes and does not store.
// With a name, it is what set_index has made of a column of ids.
type rangeIndex struct {
	Name        string
	Start, Step int64
}

// unnamedIndex starts the name under which pandas stores an index that has none.
const unnamedIndex = "__index_level_"

// readAnnotations keeps only what concerns the columns that the schema has.
func (p *part) readAnnotations(encoded table) {
	a := &p.annotations
	a.classes, a.indexes = map[string]string{}, map[string]bool{}
	position := -1
	encoded.tables(2, func(pair table) {
		position++
		key := string(pair.vector(0, 1))
		if !isAnnotation(key) || slices.ContainsFunc(a.list, func(earlier annotation) bool { return earlier.key == key }) {
			return
		}
		text := pair.vector(1, 1)
		a.list = append(a.list, annotation{key, position, pair.table(1).at + 4, int64(len(text))})
		p.memory.refund(2 * int64(len(text))) // what walkSchema has counted
		if key == datasetsKey {
			p.readClasses(text)
		} else {
			p.readIndexes(text)
		}
	})
}

func isAnnotation(key string) bool { return key == datasetsKey || key == pandasKey }

const classLabel = `"ClassLabel"`

func (p *part) readClasses(text []byte) {
	if !bytes.Contains(text, []byte(classLabel)) {
		return
	}
	for name, feature := range parseJSON(text).get("info").get("features").members() {
		if !bytes.Contains(feature, []byte(classLabel)) || !p.schema.HasField(string(name.unquoted())) {
			continue
		}
		if names := classNames(feature); names != "" {
			p.annotations.classes[string(name.unquoted())] = p.holdOnce(names)
		}
	}
}

// holdOnce gives the copy of some class names that the files of a join share.
func (p *part) holdOnce(names string) string {
	if shared := p.options.Schemas; shared != nil {
		if earlier, found := shared.LoadOrStore(names, names); found {
			return earlier.(string)
		}
	}
	p.memory.spend(int64(len(names)), "the list of class names")
	return names
}

// classNames gives the names of every ClassLabel in a feature, at any depth. It is one pass, however deep that is.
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

// respelled gives a list in which equal strings have the same escapes.
func respelled(names jsonText) jsonText {
	list := append(make(jsonText, 0, len(names)), '[')
	for name := range names.items() {
		if name.isString() && bytes.ContainsAny(name, "\\<>&\u2028\u2029") {
			name = marshal(string(name.unquoted()))
		}
		list = list.add(name)
	}
	return append(list, ']')
}

func (p *part) readIndexes(text []byte) {
	for index := range parseJSON(text).get("index_columns").items() {
		if index.isString() && p.schema.HasField(string(index.unquoted())) {
			p.annotations.indexes[string(index.unquoted())] = true
		}
		name := index.get("name").unquoted()
		if start, step, ok := rangeOf(index); ok && len(name) > 0 {
			p.annotations.ranged = &rangeIndex{string(name), start, step}
		}
	}
}

// rangeOf reads the description of a range index.
func rangeOf(index jsonText) (start, step int64, ok bool) {
	startText, stepText := index.get("start"), index.get("step")
	if startText == nil || stepText == nil {
		return 0, 0, false
	}
	start, startErr := strconv.ParseInt(string(startText), 10, 64)
	step, stepErr := strconv.ParseInt(string(stepText), 10, 64)
	return start, step, startErr == nil && stepErr == nil
}

// ReadAt gives the index's values as int64s.
func (r *rangeIndex) ReadAt(p []byte, offset int64) (int, error) {
	var word [8]byte
	for done := 0; done < len(p); {
		at := offset + int64(done)
		binary.LittleEndian.PutUint64(word[:], uint64(r.Start+at/8*r.Step))
		done += copy(p[done:], word[at%8:])
	}
	return len(p), nil
}

// tensor makes a column of the index.
func (r *rangeIndex) tensor(rows int64, namedOnly bool) *format.Tensor {
	native := blankColumn(math.MaxInt, false)
	native.levels[0].Name, native.levels[0].Type, native.element = r.Name, arrow.PrimitiveTypes.Int64, tensor.Int64
	return &format.Tensor{
		Name: r.Name, Type: tensor.Int64, Shape: tensor.Shape{rows}, Native: native, Data: format.Data{Source: r},
		Column: &format.Column{Name: r.Name, Type: "int64", NamedOnly: namedOnly},
	}
}

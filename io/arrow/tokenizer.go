package arrow

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// tokenizer turns the values of one column into tokens. It records errors in the page cache, and yields nothing after one.
type tokenizer struct {
	*messageReader
	ctx      context.Context
	file     *ipcFile
	memory   tables.Budget
	versions map[*field][]*dictionaryVersion
	leaves   map[*field]*leaf
	lastLeaf *leaf // spares most lookups

	emptyValues, inputBytes int64 // see countEmpty

	tokens []format.Token
	data   []byte // that the tokens point into
	yield  func([]format.Token, error) bool
}

// leaf says how to read the values of a type of fixed width.
type leaf struct {
	*field
	width   int64
	element tensor.Type
	label   []byte // the name of a type, such as a timestamp, without which its values cannot be compared
}

// A batch of tokens is yielded when it reaches either of these.
const batchTokens, batchDataBytes = 512, 8 * format.TokenBytes

func newTokenizer(ctx context.Context, reader *messageReader, yield func([]format.Token, error) bool) *tokenizer {
	return &tokenizer{
		messageReader: reader, ctx: ctx, yield: yield, data: make([]byte, 0, batchDataBytes),
		versions: map[*field][]*dictionaryVersion{}, leaves: map[*field]*leaf{},
	}
}

// prepare gets ready for the column at a position of a file.
func (t *tokenizer) prepare(file *ipcFile, position int) error {
	t.file = file
	t.inputBytes = file.size
	t.memory = file.memory
	column := file.schema.Field(position)
	return t.prepareField(file.fields[position], column, column)
}

// prepareField locates the dictionaries in a field of a column, and works out how to read its leaves.
func (t *tokenizer) prepareField(layout *field, f, column arrow.Field) error {
	switch storage := layout.storage.(type) {
	case *arrow.DictionaryType:
		versions, err := t.loadVersions(inputField{t.file, layout}, &t.memory)
		if err != nil {
			return err
		}
		t.versions[layout] = versions
		return t.prepareField(layout.values, arrow.Field{Type: storage.ValueType}, column)
	case arrow.NestedType:
		for i, child := range storage.Fields() {
			if err := t.prepareField(layout.children[i], child, column); err != nil {
				return err
			}
		}
	case *arrow.BooleanType: // arrow-go counts it as a type of fixed width, but it has no whole bytes
	case arrow.FixedWidthDataType:
		element, _ := tables.ElementOf(f, column)
		l := &leaf{field: layout, width: byteWidth(storage), element: element}
		if !element.IsNumeric() && storage.ID() != arrow.FIXED_SIZE_BINARY {
			l.label = []byte(storage.String())
		}
		t.leaves[layout] = l
	}
	return nil
}

// rows adds the tokens of all the rows that the column has in one batch.
func (t *tokenizer) rows(column *array) error {
	t.countEmpty(column, column.length)
	for row := int64(0); row < column.length && t.err == nil; row++ {
		t.value(column, row)
		t.put(format.Token{Kind: format.TokenRowEnd})
	}
	return t.err
}

// leafOf gives nil for a type that has no fixed width.
func (t *tokenizer) leafOf(a *array) *leaf {
	if t.lastLeaf == nil || t.lastLeaf.field != a.field {
		t.lastLeaf = t.leaves[a.field]
	}
	return t.lastLeaf
}

func (t *tokenizer) put(token format.Token) {
	t.tokens = append(t.tokens, token)
	if len(t.tokens) == batchTokens || cap(t.data)-len(t.data) < format.TokenBytes {
		t.flush()
	}
}

// flush yields the tokens. After an error it discards them, since they may hold the zeros of failed reads.
func (t *tokenizer) flush() {
	t.setErr(t.ctx.Err())
	if t.err == nil && len(t.tokens) > 0 && !t.yield(t.tokens, nil) {
		t.err = errEnoughTokens
	}
	t.tokens = t.tokens[:0]
	t.data = t.data[:0]
}

// room gives n bytes, at most format.TokenBytes, for the data of the next token. They are aligned for numbers.
func (t *tokenizer) room(n int64) []byte {
	start := len(t.data)
	t.data = t.data[:start+int(n+7)&^7]
	return t.data[start:][:n]
}

// value adds the tokens of element i of an array.
func (t *tokenizer) value(a *array, i int64) {
	if i < 0 || i >= a.length { // an index from the file may point anywhere
		t.outside(a)
		return
	}
	switch storage := a.storage.(type) {
	case *arrow.RunEndEncodedType:
		t.value(&a.children[runValuesChild], t.searchRuns(a, i, byteWidth(a.children[runEndsChild].storage)))
	case arrow.UnionType:
		t.union(a, i, storage)
	default:
		if storage.ID() == arrow.NULL || t.isNull(a, i) {
			t.put(format.Token{Kind: format.TokenNull})
		} else {
			t.notNull(a, i)
		}
	}
}

func (t *tokenizer) notNull(a *array, i int64) {
	width := offsetWidth(a.storage)
	switch storage := a.storage.(type) {
	case *arrow.DictionaryType:
		t.lookUp(a, t.dictionaryIndex(a, i, storage))
	case *arrow.StructType:
		t.put(format.Token{Kind: format.TokenList, Length: int64(len(a.children))})
		for j := range a.children {
			t.put(format.Token{Kind: format.TokenLabel, Data: []byte(storage.Field(j).Name)})
			t.value(&a.children[j], i)
		}
	case *arrow.FixedSizeListType:
		t.list(t.groups(&a.children[0], i, 1, int64(storage.Len())))
	case *arrow.ListType, *arrow.LargeListType, *arrow.MapType:
		offsets := &a.buffers[offsetsBuffer]
		t.list(t.slice(&a.children[0], t.int(offsets, i, width), t.int(offsets, i+1, width)))
	case *arrow.ListViewType, *arrow.LargeListViewType:
		start := t.int(&a.buffers[offsetsBuffer], i, width)
		t.list(t.slice(&a.children[0], start, start+t.int(&a.buffers[sizesBuffer], i, width)))
	case *arrow.BinaryType, *arrow.StringType, *arrow.LargeBinaryType, *arrow.LargeStringType,
		*arrow.BinaryViewType, *arrow.StringViewType:
		t.text(t.bytesOf(a, i))
	case *arrow.BooleanType:
		value := t.room(1)
		value[0] = 0
		if t.bit(&a.buffers[valuesBuffer], i) {
			value[0] = 1
		}
		t.put(format.Token{Kind: format.TokenNumbers, Type: &tensor.Bool, Data: value})
	default:
		t.fixedWidth(a, i)
	}
}

func (t *tokenizer) union(a *array, i int64, union arrow.UnionType) {
	child := slices.Index(union.TypeCodes(), arrow.UnionTypeCode(t.int(&a.buffers[typeIDsBuffer], i, 1)))
	if child < 0 {
		t.setErr(a.batch.damagedError("has a union value of no type"))
		return
	}
	if union.Mode() == arrow.DenseMode {
		i = t.int(&a.buffers[childOffsetsBuffer], i, 4)
	}
	t.value(&a.children[child], i)
}

// lookUp adds the value that an index of a dictionary-encoded array stands for.
func (t *tokenizer) lookUp(a *array, index int64) {
	for _, values := range versionFor(t.versions[a.field], a.batch).arrays {
		if index < values.length {
			t.value(values, index)
			return
		}
		index -= values.length
	}
	t.setErr(a.batch.badIndexError())
}

func (t *tokenizer) list(items span) {
	t.put(format.Token{Kind: format.TokenList, Length: items.count})
	if l := t.leafOf(items.array); l != nil && l.element.IsNumeric() && items.nulls == 0 {
		t.numbers(l, items)
		return
	}
	t.countEmpty(items.array, items.count)
	for i := int64(0); i < items.count && t.err == nil; i++ {
		t.value(items.array, items.start+i)
	}
}

// text adds a string or a binary value. An empty one has a token too.
func (t *tokenizer) text(data *buffer, offset, length int64) {
	t.require(data, length, 1)
	for done := int64(0); (done == 0 || done < length) && t.err == nil; done += format.TokenBytes {
		text := t.room(min(length-done, format.TokenBytes))
		t.read(data, text, offset+done)
		t.put(format.Token{Kind: format.TokenText, Length: length, Data: text})
	}
}

func (t *tokenizer) fixedWidth(a *array, i int64) {
	l := t.leafOf(a)
	values := &a.buffers[valuesBuffer]
	switch {
	case l.element.IsNumeric():
		t.numbers(l, span{a, i, 1, 1})
	case l.label != nil:
		t.put(format.Token{Kind: format.TokenLabel, Data: l.label})
		value := t.room(l.width)
		t.readValues(l, values, value, i)
		t.put(format.Token{Kind: format.TokenText, Length: l.width, Data: value})
	case t.require(values, i+1, l.width):
		t.text(values, i*l.width, l.width)
	}
}

// numbers adds consecutive numbers that are not null.
func (t *tokenizer) numbers(l *leaf, s span) {
	most := format.TokenBytes / l.width
	for done := int64(0); done < s.count && t.err == nil; done += most {
		data := t.room(min(s.count-done, most) * l.width)
		t.readValues(l, &s.buffers[valuesBuffer], data, s.start+done)
		t.put(format.Token{Kind: format.TokenNumbers, Type: &l.element, Data: data})
	}
}

// readValues fills to with the values from first on, little-endian.
func (t *tokenizer) readValues(l *leaf, values *buffer, to []byte, first int64) {
	t.read(values, to, first*l.width)
	if t.file.bigEndian && l.storage.ID() != arrow.FIXED_SIZE_BINARY {
		for value := range slices.Chunk(to, int(l.width)) {
			swapValue(value, l.storage)
		}
	}
}

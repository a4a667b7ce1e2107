package arrow

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sort"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// tokenizer turns the values of one column into tokens.
type tokenizer struct {
	*gatherer
	ctx         context.Context
	part        *part
	memory      budget
	versions    map[*field][]version
	leaves      map[*field]*leaf
	last        *leaf // spares most lookups
	emptyValues int64 // see countEmpty

	tokens []format.Token
	data   []byte // that the tokens point into
	yield  func([]format.Token, error) bool
}

// leaf is how to read the values of a type of fixed width.
type leaf struct {
	*field
	width   int64
	element tensor.Type
	label   []byte // for values whose type gives them their meaning
}

const batchTokens, batchDataBytes = 512, 8 * format.TokenBytes

// tokenReaders spares each column of a wide table new pages, and a new buffer for the metadata.
var tokenReaders = sync.Pool{New: func() any { return &gatherer{} }}

var errEnoughTokens = errors.New("the caller wants no more tokens")

// Values implements format.TablePart.
func (p *part) Values(ctx context.Context, name string, index int) iter.Seq2[[]format.Token, error] {
	return func(yield func([]format.Token, error) bool) {
		reader := tokenReaders.Get().(*gatherer)
		defer tokenReaders.Put(reader)
		t := &tokenizer{gatherer: reader, ctx: ctx, part: p, memory: p.memory, versions: map[*field][]version{}, leaves: map[*field]*leaf{}, yield: yield}
		t.data = make([]byte, 0, batchDataBytes)
		if err := try(func() { t.column(name, index) }); err != nil && err != errEnoughTokens {
			yield(nil, err)
		}
	}
}

func (t *tokenizer) column(name string, index int) {
	p := t.part
	defer p.spill.release()
	positions := p.schema.FieldIndices(name)
	if index >= len(positions) {
		failf("%q has no column %q", p.in.Name(), name)
	}
	position := positions[index]
	t.describe(p.fields[position], p.schema.Field(position), p.schema.Field(position))
	for _, entry := range p.batches {
		column := parseColumn(p, t.message(p, entry.offset), position)
		t.countEmpty(column, column.length)
		for row := range column.length {
			t.value(column, row)
			t.put(format.Token{Kind: format.TokenRowEnd})
		}
	}
	t.flush()
}

// describe loads the dictionaries below a field, and works out how to read its leaves.
func (t *tokenizer) describe(layout *field, f, column arrow.Field) {
	switch storage := layout.storage.(type) {
	case *arrow.DictionaryType:
		t.versions[layout] = t.loadVersions(t.part, layout, &t.memory)
		t.describe(layout.values, arrow.Field{Type: storage.ValueType}, column)
	case arrow.NestedType:
		for i, child := range storage.Fields() {
			t.describe(layout.children[i], child, column)
		}
	case *arrow.BooleanType:
	case arrow.FixedWidthDataType:
		element, _ := elementOf(withNamedElement(f, column))
		l := &leaf{field: layout, width: byteWidth(storage), element: element}
		if !element.IsNumeric() && storage.ID() != arrow.FIXED_SIZE_BINARY {
			l.label = []byte(storage.String())
		}
		t.leaves[layout] = l
	}
}

// leafOf gives nil for a type of no fixed width.
func (t *tokenizer) leafOf(a *array) *leaf {
	if t.last == nil || t.last.field != a.field {
		t.last = t.leaves[a.field]
	}
	return t.last
}

func (t *tokenizer) put(token format.Token) {
	t.tokens = append(t.tokens, token)
	if len(t.tokens) == batchTokens || cap(t.data)-len(t.data) < format.TokenBytes {
		t.flush()
	}
}

func (t *tokenizer) flush() {
	check(t.ctx.Err())
	if len(t.tokens) == 0 {
		return
	}
	if !t.yield(t.tokens, nil) {
		check(errEnoughTokens)
	}
	t.tokens, t.data = t.tokens[:0], t.data[:0]
}

// room gives up to format.TokenBytes for the data of the next token, aligned for numbers.
func (t *tokenizer) room(n int64) []byte {
	start := len(t.data)
	t.data = t.data[:start+int(n+7)&^7]
	return t.data[start:][:n]
}

func (t *tokenizer) value(a *array, i int64) {
	a.slice(i, i+1) // an index from the file may point anywhere
	switch storage := a.storage.(type) {
	case *arrow.RunEndEncodedType:
		ends := &a.children[0]
		run := sort.Search(int(ends.length), func(run int) bool { return t.int(&ends.buffers[1], int64(run), byteWidth(ends.storage)) > i })
		t.value(&a.children[1], int64(run))
	case arrow.UnionType:
		t.union(a, i, storage)
	default:
		if storage.ID() == arrow.NULL || t.isNull(a, i) {
			t.put(format.Token{Kind: format.TokenNull})
		} else {
			t.present(a, i)
		}
	}
}

// present takes a value that is not null.
func (t *tokenizer) present(a *array, i int64) {
	width := offsetWidth(a.storage)
	switch storage := a.storage.(type) {
	case *arrow.DictionaryType:
		t.lookUp(a, t.index(a, i, storage))
	case *arrow.StructType:
		t.put(format.Token{Kind: format.TokenList, Length: int64(len(a.children))})
		for j := range a.children {
			t.put(format.Token{Kind: format.TokenLabel, Data: []byte(storage.Field(j).Name)})
			t.value(&a.children[j], i)
		}
	case *arrow.FixedSizeListType:
		t.list(a.children[0].groups(i, 1, int64(storage.Len())))
	case *arrow.ListType, *arrow.LargeListType, *arrow.MapType:
		t.list(a.children[0].slice(t.int(&a.buffers[1], i, width), t.int(&a.buffers[1], i+1, width)))
	case *arrow.ListViewType, *arrow.LargeListViewType:
		start := t.int(&a.buffers[1], i, width)
		t.list(a.children[0].slice(start, start+t.int(&a.buffers[2], i, width)))
	case *arrow.BinaryType, *arrow.StringType, *arrow.LargeBinaryType, *arrow.LargeStringType:
		start := t.int(&a.buffers[1], i, width)
		t.bytes(&a.buffers[2], start, t.int(&a.buffers[1], i+1, width)-start)
	case *arrow.BinaryViewType, *arrow.StringViewType:
		t.bytes(t.viewed(a, i))
	case *arrow.BooleanType:
		value := t.room(1)
		value[0] = 0
		if t.bit(&a.buffers[1], i) {
			value[0] = 1
		}
		t.put(format.Token{Kind: format.TokenNumbers, Type: &tensor.Bool, Data: value})
	default:
		t.fixedWidth(a, i)
	}
}

func (t *tokenizer) union(a *array, i int64, union arrow.UnionType) {
	child := slices.Index(union.TypeCodes(), arrow.UnionTypeCode(t.int(&a.buffers[1], i, 1)))
	if child < 0 {
		damaged("the batch at byte %d has a union value of no type", a.batch.offset)
	}
	if union.Mode() == arrow.DenseMode {
		i = t.int(&a.buffers[2], i, 4)
	}
	t.value(&a.children[child], i)
}

func (t *tokenizer) lookUp(a *array, index int64) {
	for _, values := range versionFor(t.versions[a.field], a.batch).arrays {
		if index < values.length {
			t.value(values, index)
			return
		}
		index -= values.length
	}
	damaged("the batch at byte %d has an index outside its dictionary", a.batch.offset)
}

func (t *tokenizer) list(items span) {
	t.put(format.Token{Kind: format.TokenList, Length: items.count})
	if l := t.leafOf(items.array); l != nil && l.element.IsNumeric() && items.nulls == 0 {
		t.numbers(l, items)
		return
	}
	t.countEmpty(items.array, items.count)
	for i := range items.count {
		t.value(items.array, items.start+i)
	}
}

func (t *tokenizer) bytes(data *buffer, offset, length int64) {
	t.require(data, length, 1)
	for done := int64(0); done == 0 || done < length; done += format.TokenBytes {
		text := t.room(min(length-done, format.TokenBytes))
		t.read(data, text, offset+done)
		t.put(format.Token{Kind: format.TokenText, Length: length, Data: text})
	}
}

func (t *tokenizer) fixedWidth(a *array, i int64) {
	l, values := t.leafOf(a), &a.buffers[1]
	switch {
	case l.element.IsNumeric():
		t.numbers(l, a.slice(i, i+1))
	case l.label != nil:
		t.put(format.Token{Kind: format.TokenLabel, Data: l.label})
		value := t.room(l.width)
		t.readValues(l, values, value, i)
		t.put(format.Token{Kind: format.TokenText, Length: l.width, Data: value})
	default:
		t.require(values, i+1, l.width)
		t.bytes(values, i*l.width, l.width)
	}
}

// numbers takes consecutive numbers that are not null.
func (t *tokenizer) numbers(l *leaf, s span) {
	most := format.TokenBytes / l.width
	for done := int64(0); done < s.count; done += most {
		data := t.room(min(s.count-done, most) * l.width)
		t.readValues(l, &s.buffers[1], data, s.start+done)
		t.put(format.Token{Kind: format.TokenNumbers, Type: &l.element, Data: data})
	}
}

// readValues fills to with the values from first on, little-endian.
func (t *tokenizer) readValues(l *leaf, values *buffer, to []byte, first int64) {
	t.read(values, to, first*l.width)
	if t.part.bigEndian && l.storage.ID() != arrow.FIXED_SIZE_BINARY {
		for value := range slices.Chunk(to, int(l.width)) {
			swapValue(value, l.storage)
		}
	}
}

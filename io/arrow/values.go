package arrow

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// tokenizer turns the values of one column into tokens.
type tokenizer struct {
	gatherer
	ctx      context.Context
	part     *part
	memory   budget
	versions map[*field][]version
	leaves   map[*field]leaf
	aligned  [2]uint64 // for the kernel that widens a float

	tokens []format.Token
	text   []byte // that the tokens point into
	yield  func([]format.Token, error) bool
}

// leaf is how to read the values of a type of fixed width.
type leaf struct {
	element tensor.Type   // zero if they are not numbers
	widen   *kernels.Cast // for floats, to float64
	label   []byte        // for values whose type gives them their meaning
}

const batchTokens, batchTextBytes = 1024, 16 * format.TextBytes

var errEnoughTokens = errors.New("the caller wants no more tokens")

// Values implements format.TablePart.
func (p *part) Values(ctx context.Context, name string, index int) iter.Seq2[[]format.Token, error] {
	return func(yield func([]format.Token, error) bool) {
		t := &tokenizer{ctx: ctx, part: p, memory: p.memory, versions: map[*field][]version{}, leaves: map[*field]leaf{}, yield: yield}
		t.text = make([]byte, 0, batchTextBytes)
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
		m := t.message(p, entry.offset)
		b := parseBatch(p, m, m.header, p.fields)
		for row := range b.rows {
			t.value(&b.columns[position], row)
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
	default:
		var l leaf
		l.element, _ = elementOf(withNamedElement(f, column))
		if l.element.IsFloat() {
			var err error
			l.widen, err = kernels.NewCast(l.element, tensor.Float64, kernels.CastOptions{})
			check(err)
		} else if !l.element.IsNumeric() && storage.ID() != arrow.FIXED_SIZE_BINARY {
			l.label = []byte(storage.String())
		}
		t.leaves[layout] = l
	}
}

func (t *tokenizer) put(token format.Token) {
	t.tokens = append(t.tokens, token)
	if len(t.tokens) == batchTokens || cap(t.text)-len(t.text) < format.TextBytes {
		t.flush()
	}
}

func (t *tokenizer) flush() {
	check(t.ctx.Err())
	if len(t.tokens) > 0 && !t.yield(t.tokens, nil) {
		check(errEnoughTokens)
	}
	t.tokens, t.text = t.tokens[:0], t.text[:0]
}

// room gives up to format.TextBytes for the text of the next token.
func (t *tokenizer) room(n int64) []byte {
	start := len(t.text)
	t.text = t.text[:start+int(n)]
	return t.text[start:]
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
		t.put(format.Token{Kind: format.TokenList, Word: uint64(len(a.children))})
		for j := range a.children {
			t.put(format.Token{Kind: format.TokenLabel, Text: []byte(storage.Field(j).Name)})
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
		token := format.Token{Kind: format.TokenUint}
		if t.bit(&a.buffers[1], i) {
			token.Word = 1
		}
		t.put(token)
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
	t.put(format.Token{Kind: format.TokenList, Word: uint64(items.count)})
	for i := range items.count {
		t.value(items.array, items.start+i)
	}
}

func (t *tokenizer) bytes(data *buffer, offset, length int64) {
	t.require(data, length, 1)
	for done := int64(0); done == 0 || done < length; done += format.TextBytes {
		text := t.room(min(length-done, format.TextBytes))
		t.read(data, text, offset+done)
		t.put(format.Token{Kind: format.TokenText, Word: uint64(length), Text: text})
	}
}

func (t *tokenizer) fixedWidth(a *array, i int64) {
	l, width, values := t.leaves[a.field], byteWidth(a.storage), &a.buffers[1]
	t.require(values, i+1, width)
	switch {
	case l.element.Kind() == tensor.KindInt:
		t.put(format.Token{Kind: format.TokenInt, Word: uint64(t.int(values, i, width))})
		return
	case l.element.Kind() == tensor.KindUint:
		t.put(format.Token{Kind: format.TokenUint, Word: uint64(t.int(values, i, width) & (1<<(8*width) - 1))})
		return
	case l.label != nil:
		t.put(format.Token{Kind: format.TokenLabel, Text: l.label})
	case l.widen == nil:
		t.bytes(values, i*width, width)
		return
	}
	value := t.room(width)
	t.read(values, value, i*width)
	if t.part.bigEndian && a.storage.ID() != arrow.FIXED_SIZE_BINARY {
		swapValue(value, a.storage)
	}
	if l.widen == nil {
		t.put(format.Token{Kind: format.TokenText, Word: uint64(width), Text: value})
		return
	}
	t.put(format.Token{Kind: format.TokenFloat, Word: t.widened(l.widen, value)})
}

// widened gives the bits of a float as a float64.
func (t *tokenizer) widened(widen *kernels.Cast, value []byte) uint64 {
	narrow := tensor.AsBytes(t.aligned[:1])
	widen.Apply(tensor.AsBytes(t.aligned[1:]), narrow[:copy(narrow, value)])
	return t.aligned[1]
}

package parquet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	arrowio "github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// FuzzRead checks that any bytes are refused in one line, or can be read and written again.
func FuzzRead(f *testing.F) {
	for i, name := range samples {
		f.Add(sample(f, name), i%2 == 0)
	}
	f.Fuzz(wantRefusedOrHarmless)
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, name := range samples {
		seed := sample(t, name)
		for i := range damagedCopies {
			input := slices.Clone(seed)
			for range 1 + i%3 {
				input[random.IntN(len(input))] = []byte{0, 1, 2, 0x7f, 0x80, 0xff, byte(random.Uint32())}[random.IntN(7)]
			}
			wantRefusedOrHarmless(t, input, i%2 == 0)
		}
	}
}

const damagedCopies = 300

var goText = regexp.MustCompile(`runtime error|interface conversion|Go (value|struct)|%!|^(unexpected )?EOF$`)

func wantRefusedOrHarmless(t *testing.T, input []byte, reverse bool) {
	if err := copyAnything(t, input, reverse); err != nil {
		formattest.WantError(t, err, "")
		if goText.MatchString(err.Error()) {
			t.Errorf("the error speaks of Go: %v", err)
		}
	}
}

// copyAnything reads the tensors of a file, and writes its columns as Parquet and as Arrow.
func copyAnything(t *testing.T, input []byte, reverse bool) error {
	const small = 1 << 20 // the tests hold everything in memory
	opened, err := read(t.Context(), formattest.Bytes("t.parquet", input), formattest.Options())
	if err != nil {
		return err
	}
	defer opened.Close() //nolint:errcheck // only read
	rows := opened.Table.Rows
	if rows.Count > small {
		return nil
	}
	for _, x := range opened.Tensors {
		if x.Column.Irregular == "" && x.Bytes() < small {
			_, tensorErr := formattest.ReadAll(x)
			err = cmp.Or(err, tensorErr)
		}
	}
	if reverse {
		rows = tensor.Range{Start: rows.Count - 1, Step: -1, Count: rows.Count}
	}
	for _, f := range []format.Format{Format, arrowio.File} {
		var out store.Buffer
		layout, writeErr := f.Plan(asOtherColumns(opened, rows), writeOptions(""))
		if writeErr == nil {
			writeErr = layout.Write(t.Context(), &out, formattest.Filler{})
		}
		err = cmp.Or(err, writeErr)
	}
	return err
}

// handMade is a file of one column and one row group, for a test to spoil before it is encoded.
type handMade struct {
	elements []pq.SchemaElement
	headers  []pq.PageHeader
	bodies   [][]byte
	chunk    chunkMetadata
	rows     int64
}

// newHandMade has the int32 values 7 and 8.
func newHandMade() *handMade {
	m := &handMade{rows: 2, chunk: chunkMetadata{Type: pq.Int32, Entries: 2, DataStart: 4}}
	m.setColumn(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int32})
	m.addPage(pq.DataPage, pq.Plain, 2, tensor.AsBytes([]int32{7, 8}))
	return m
}

func (m *handMade) setColumn(f arrow.Field) {
	m.elements = must.Get(appendElements([]pq.SchemaElement{withChildren(pq.SchemaElement{Name: "schema"}, 1)}, f))
}

// addPage puts a page before the others.
func (m *handMade) addPage(kind pq.PageType, encoding pq.Encoding, entries int, body []byte) {
	p := outputPage{pageContent: pageContent{body: body, kind: kind, encoding: encoding, entries: entries}}
	var header pq.PageHeader
	if err := decode(must.Get(p.header(len(body))), &header); err != nil {
		panic(err)
	}
	m.headers, m.bodies = slices.Insert(m.headers, 0, header), slices.Insert(m.bodies, 0, body)
}

func (m *handMade) encode() []byte {
	data := []byte(magic)
	for i := range m.headers {
		data = append(append(data, must.Get(thrift.Marshal(compact, &m.headers[i]))...), m.bodies[i]...)
	}
	group := must.Get(thrift.Marshal(compact, &groupMetadata{Rows: m.rows, Chunks: []chunkEntry{{Metadata: m.chunk}}}))
	return withFooter(data, must.Get(thrift.Marshal(compact, &fileMetadata{Schema: m.elements, Groups: []encodedGroup{group}})))
}

func withFooter(data, footer []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(append(data, footer...), uint32(len(footer))), magic...)
}

func TestEachFaultIsNamed(t *testing.T) {
	must.OK(t, copyAnything(t, newHandMade().encode(), true))
	indexes := func(m *handMade, body ...byte) {
		m.headers, m.bodies = nil, nil
		m.addPage(pq.DataPage, pq.RLEDictionary, 2, body)
	}
	for want, spoil := range map[string]func(m *handMade){
		"repetition type VECTOR":        func(m *handMade) { m.elements[1].RepetitionType.V = 3 },
		"which Parquet does not define": func(m *handMade) { m.elements[1].LogicalType.Value = &pq.StringType{} },
		"its schema ends early":         func(m *handMade) { m.elements[0].NumChildren.V = 1 << 30 },
		"codec LZO":                     func(m *handMade) { m.chunk.Codec = pq.LZO },
		"cannot be inflated":            func(m *handMade) { m.chunk.Codec = pq.Zstd },
		"encoding ALP":                  func(m *handMade) { m.headers[0].DataPageHeader.V.Encoding = pq.ALP },
		"impossible sizes":              func(m *handMade) { m.headers[0].CompressedPageSize = 1 << 30 },
		"fails its checksum":            func(m *handMade) { m.headers[0].CRC = 1 },
		"more values than its chunk":    func(m *handMade) { m.headers[0].DataPageHeader.V.NumValues = 3 },
		"another number of rows":        func(m *handMade) { m.rows = 1 },
		"lacks its dictionary":          func(m *handMade) { indexes(m, 1, 4, 0) },
		"its dictionary lacks": func(m *handMade) {
			indexes(m, 1, 4, 1)
			m.addPage(pq.DictionaryPage, pq.Plain, 1, make([]byte, 4))
		},
		"ends before its values do": func(m *handMade) {
			indexes(m, 1, 4, 0)
			m.addPage(pq.DictionaryPage, pq.Plain, 1<<30, make([]byte, 4))
		},
		"though the footer says otherwise": func(m *handMade) {
			m.setColumn(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int32, Nullable: true})
			m.chunk.Statistics.Nulls.Set(0)
			m.headers, m.bodies = nil, nil
			m.addPage(pq.DataPage, pq.Plain, 2, []byte{2, 0, 0, 0, 4, 0})
		},
		"nests past the limit of 64": func(m *handMade) {
			f := arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int32}
			for range 32 {
				f.Type = arrow.ListOfField(f)
			}
			m.setColumn(f)
		},
	} {
		m := newHandMade()
		spoil(m)
		formattest.WantError(t, copyAnything(t, m.encode(), true), want)
	}
}

func TestFootersPastTheLimitsAreRefused(t *testing.T) {
	const structField, listOfStructs = 0x1c, 0xfc
	manyGroups := append(binary.AppendUvarint([]byte{groupsID<<4 | byte(thrift.LIST), listOfStructs}, 1<<20), make([]byte, 1<<20+1)...)
	for want, input := range map[string][]byte{
		"it has no footer":          sample(t, "plain")[:1000],
		"encrypted":                 []byte("PARE\x00\x00\x00\x00PARE"),
		"longer than the file":      []byte("PAR1\xff\xff\xff\x7fPAR1"),
		"nest past the limit of 64": withFooter([]byte(magic), bytes.Repeat([]byte{structField}, 1<<20)),
		"the footer needs":          withFooter([]byte(magic), manyGroups),
		"another Parquet file":      slices.Concat(sample(t, "plain"), sample(t, "snappy")),
	} {
		formattest.WantError(t, copyAnything(t, input, false), want)
	}
}

func TestARunOfRowsIsCheckedAtOnce(t *testing.T) {
	const rows = 1<<31 - 1
	m := &handMade{rows: rows, chunk: chunkMetadata{Type: pq.Int32, Entries: rows, DataStart: 4}}
	m.setColumn(arrow.Field{Name: "x", Type: arrow.ListOfNonNullable(arrow.PrimitiveTypes.Int32)})
	run := append(binary.AppendUvarint([]byte{6, 0, 0, 0}, rows<<1), 0)
	m.addPage(pq.DataPage, pq.Plain, rows, slices.Concat(run, run))
	if got := open(t, m.encode(), formattest.Options()).Tensors[0].Shape; !got.Equal(tensor.Shape{rows, 0}) {
		t.Errorf("got the shape %v", got)
	}
}

func TestHadoopFramesAreInflated(t *testing.T) {
	frame := func(value byte) []byte { return []byte{0, 0, 0, 4, 0, 0, 0, 5, 4 << 4, value, 0, 0, 0} } // one literal
	m := newHandMade()
	m.chunk.Codec = pq.Lz4
	m.bodies[0] = slices.Concat(frame(5), frame(6))
	m.headers[0].CompressedPageSize = int32(len(m.bodies[0]))
	got := must.Get(formattest.ReadAll(open(t, m.encode(), formattest.Options()).Tensors[0]))
	if !slices.Equal(tensor.As[int32](got), []int32{5, 6}) {
		t.Errorf("got %v", tensor.As[int32](got))
	}
}

package arrow

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

// Batch sizes do not depend on the budget, so that the output does not.
const (
	plainBatchBytes      = 16 << 20
	compressedBatchBytes = 2 << 20 // each compressor holds one
	maxBatchRows         = 1 << 20
	// gatherBytes covers the pages, the loaded batches and the copy buffers.
	gatherBytes = 4 << 20
)

// output is a column to write: a tensor, or else a rider.
type output struct {
	field    arrow.Field // without quantization
	layout   *field
	position int
	tensor   *format.Tensor
	origin   *column // nil for a tensor that no Arrow file held
	rider    int
	readAs   string // a rider's name in the input
}

// tablePlan is a file or stream, cut into batches.
type tablePlan struct {
	isFile       bool
	codec        codec
	options      format.WriteOptions
	memory       budget
	outputs      []output
	metadata     []format.Pair
	descriptions []description
	rows         int64
	riders       *riders
	dictionaries []*dictionary
	byField      map[*field]*dictionary
	ends         []int64 // the row after each batch
	compressors  int
}

func planTable(file *format.File, options format.WriteOptions, isFile bool) (_ *format.Layout, err error) {
	defer catch(&err)
	p := &tablePlan{isFile: isFile, options: options, memory: budget{limit: cmp.Or(options.Memory, defaultMemory)}}
	if p.codec, err = parseCodec(options.Compression); err != nil {
		return nil, err
	}
	p.riders = newRiders(file.Table)
	scattered := p.addColumns(file)
	p.metadata = file.Metadata
	p.findDescriptions(file)
	encoded := p.layOutSchema()
	p.checkEmptyColumns()
	cursor := p.newCursor()
	defer cursor.release()
	p.collectDictionaries(cursor)

	sizer := &sink{plan: p}
	sizer.start(encoded)
	for _, d := range p.dictionaries {
		sizer.skip(cursor.dictionaryBody(d))
	}
	p.cut(cursor, sizer.skip)
	sizer.finish(encoded)

	layout := &format.Layout{Size: sizer.offset, Memory: p.memory.used + writeBufferBytes, Scattered: scattered, Write: p.write}
	if len(p.riders.fields) > 0 {
		layout.Memory += gatherBytes
	}
	if p.codec != uncompressed {
		p.compressors = compressorCount(p.memory.limit-layout.Memory, len(p.ends))
		layout.Size, layout.Scattered = -1, false
		layout.Memory += min(int64(p.compressors)*2*spoolBytes, 3*sizer.offset) + int64(p.compressors)*encoderBytes
	}
	return layout, nil
}

// layOutSchema gives each output its layout, and returns the schema as it is encoded without data.
func (p *tablePlan) layOutSchema() []byte {
	schema := p.schema(context.Background(), nil)
	encoded := encodeSchema(schema)
	p.memory.spend(4*int64(len(encoded)), "the schema")
	for i, layout := range layOut(schema, walkSchema(rootTable(encoded).table(2), &budget{limit: math.MaxInt64})) {
		p.outputs[i].layout = layout
	}
	return encoded
}

// addColumns puts the tensors and riders in the order that they came in, and reports whether one Fill can serve all.
func (p *tablePlan) addColumns(file *format.File) (scattered bool) {
	_, err := quantrecord.Flatten(file.Tensors)
	check(err)
	riding := map[string]bool{}
	for i, f := range p.riders.fields {
		o := output{field: f, position: p.riders.columns[0][i], rider: i, readAs: f.Name}
		o.field.Name = cmp.Or(file.Table.OtherColumns[i].NewName, f.Name)
		p.outputs = append(p.outputs, o)
		riding[o.field.Name] = true
	}
	p.rows, scattered = p.riders.rows.Count, true
	for i, t := range file.Tensors {
		p.checkTensor(t, file.Tensors[0], i == 0 && len(riding) == 0)
		origin, _ := t.Native.(*column)
		like := p.model(origin, t)
		add := func(name string, t *format.Tensor, like, origin *column) {
			if riding[name] {
				failf("tensor %q has the name of another column; rename it", name)
			}
			if t != nil {
				p.outputs = append(p.outputs, output{field: like.outputField(name, t), position: like.position, tensor: t, origin: origin})
				scattered = scattered && t.Type != tensor.Bool
			}
		}
		add(t.Name, t, like, origin)
		switch q := t.Quant; {
		case q == nil:
		case q.Scale.Type != tensor.Float32:
			failf("tensor %q has %v scales and arrow takes float32 ones; dequantize it, or write safetensors", t.Name, q.Scale.Type)
		case variesByRow(q):
			parameter := blankColumn(like.position, like.style == fixedShapeTensor && len(t.Shape) > 1)
			add(t.Name+quantrecord.ScaleSuffix, q.Scale, parameter, nil)
			add(t.Name+quantrecord.ZeroPointSuffix, q.ZeroPoint, parameter, nil)
		case q.Scale.Shape.Count() > maxListedValues:
			failf("tensor %q has %d scales that span rows, and a field's metadata takes %d; use a scale a row, or write safetensors",
				t.Name, q.Scale.Shape.Count(), maxListedValues)
		default:
			scattered = false
		}
	}
	slices.SortStableFunc(p.outputs, func(a, b output) int { return cmp.Compare(a.position, b.position) })
	return scattered
}

func (p *tablePlan) checkTensor(t, first *format.Tensor, setsRows bool) {
	switch {
	case len(t.Shape) == 0:
		failf("tensor %q is a scalar and a column needs rows; reshape it, or write arrow-tensor", t.Name)
	case t.Type.BlockValues() != 1:
		failf("tensor %q has the block type %v, which arrow cannot hold; dequantize it", t.Name, t.Type)
	case setsRows:
		p.rows = t.Shape[0]
	case t.Shape[0] == p.rows:
	case len(p.riders.fields) > 0:
		failf("tensor %q has %d rows and column %q has %d; leave the other columns out with tensors", t.Name, t.Shape[0], p.riders.fields[0].Name, p.rows)
	default:
		failf("tensor %q has %d rows and tensor %q has %d, so they cannot be columns of one table; put {name} in the output path, or write safetensors",
			t.Name, t.Shape[0], first.Name, p.rows)
	}
}

// model gives the column that t is to be like. A new one is a fixed-shape tensor, unless it has one value a row.
func (p *tablePlan) model(origin *column, t *format.Tensor) *column {
	if origin != nil {
		return origin
	}
	// Streams are the format of Hugging Face datasets, which refuses arrow.fixed_shape_tensor.
	return blankColumn(math.MaxInt, len(t.Shape) > 1 && p.isFile)
}

func blankColumn(position int, isTensor bool) *column {
	c := &column{position: position, style: nestedLists, levels: []arrow.Field{{Nullable: true}}}
	if isTensor {
		c.style = fixedShapeTensor
	}
	return c
}

// schema has the same encoded size with and without data.
func (p *tablePlan) schema(ctx context.Context, data format.Filler) *arrow.Schema {
	fields := make([]arrow.Field, len(p.outputs))
	for i, o := range p.outputs {
		if fields[i] = o.field; o.tensor != nil && o.tensor.Quant != nil {
			fields[i] = withQuantization(ctx, o.field, o.tensor.Quant, data)
		}
	}
	return arrow.NewSchema(fields, new(p.schemaMetadata()))
}

func (p *tablePlan) newCursor() *rowCursor {
	if p.byField == nil {
		p.byField = map[*field]*dictionary{}
	}
	return &rowCursor{riders: p.riders, gatherer: gatherer{dictionaries: p.byField}}
}

func (p *tablePlan) collectDictionaries(cursor *rowCursor) {
	first, end := p.riders.partsInUse()
	parts := p.riders.parts[first:end]
	sources := make([]*field, len(parts))
	for _, o := range p.outputs {
		if o.tensor != nil {
			continue
		}
		for i, part := range parts {
			sources[i] = part.fields[p.riders.columns[first+i][o.rider]]
		}
		p.dictionaries = append(p.dictionaries, cursor.collectDictionaries(o.field.Name, o.layout, parts, sources, &p.memory)...)
	}
}

// cut chooses the batches. It starts from the tensors' size a row, and follows that of the riders as it goes.
func (p *tablePlan) cut(cursor *rowCursor, visit func(*body)) {
	target := int64(compressedBatchBytes)
	if p.codec == uncompressed {
		target = min(max(plainBatchBytes, int64(len(p.outputs))<<18), 8*plainBatchBytes)
	}
	rowBytes, cost := int64(0), int64(96)
	for _, o := range p.outputs {
		if o.tensor != nil && p.rows > 0 {
			rowBytes, cost = addCounts(rowBytes, o.tensor.Bytes()/p.rows), cost+96
		}
	}
	most := min(maxBatchRows, max(1, target/max(1, rowBytes)))
	p.memory.spend(min(p.rows/most, math.MaxInt64/2/cost)*cost, "the list of batches to write")
	paid := p.rows / most
	for first, count := int64(0), most; first < p.rows; {
		count = min(count, p.rows-first)
		var b *body
		if err := try(func() { b = p.body(cursor, first, count) }); errors.Is(err, errTooLarge) && count > 1 {
			count /= 2
			continue
		} else if err != nil {
			check(err)
		}
		count = min(most, max(1, b.rows*target/max(1, b.size)))
		if b.rows > 1 && b.size > target+target/8 {
			continue
		}
		if paid--; paid < 0 {
			p.memory.spend(cost, "the list of batches to write")
		}
		visit(b)
		first += b.rows
		p.ends = append(p.ends, first)
	}
}

// body describes a batch of up to count rows.
func (p *tablePlan) body(cursor *rowCursor, first, count int64) *body {
	var stretches []stretch
	if len(p.riders.fields) > 0 {
		stretches, count = cursor.stretches(first, count)
	}
	b := &body{firstRow: first, rows: count}
	for _, o := range p.outputs {
		if o.tensor == nil {
			cursor.gather(b, o.layout, cursor.spans(stretches, o.rider))
		} else {
			b.addTensor(o.layout, o.tensor)
		}
	}
	return b
}

func (b *body) addTensor(f *field, t *format.Tensor) {
	count := b.rows
	for axis := 1; ; axis++ {
		b.nodes = append(b.nodes, count, 0)
		b.add(piece{})
		if len(f.children) == 0 {
			break
		}
		if fixed, ok := f.storage.(*arrow.FixedSizeListType); ok {
			count *= int64(fixed.Len())
		} else {
			lists, extent, width := count, t.Shape[axis], offsetWidth(f.storage)
			count *= extent
			fits(count, width)
			b.addEvenLists(lists, extent, width, isListView(f.storage))
		}
		f = f.children[0]
	}
	if t.Type == tensor.Bool {
		b.add(piece{size: (count + 7) / 8, tensor: t})
	} else {
		b.add(piece{size: count * int64(t.Type.Size()), tensor: t})
	}
}

// addEvenLists adds the offsets of lists of one length, and for views their sizes.
func (b *body) addEvenLists(lists, length, width int64, views bool) {
	add := func(count, first, step int64) {
		b.add(piece{size: count * width, write: func(w *bufio.Writer) { putSteps(w, count, first, step, width) }})
	}
	if views {
		add(lists, 0, length)
		add(lists, length, 0)
	} else {
		add(lists+1, 0, length)
	}
}

// putSteps writes the integers first, first+step and so on.
func putSteps(w *bufio.Writer, count, first, step, width int64) {
	var block [4096 + 8]byte
	for offset := first; count > 0; {
		n := min(count, 4096/width)
		for i := range n {
			binary.LittleEndian.PutUint64(block[i*width:], uint64(offset)) // the next one overwrites any excess
			offset += step
		}
		write(w, block[:n*width])
		count -= n
	}
}

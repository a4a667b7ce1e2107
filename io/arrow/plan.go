package arrow

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// gatherBytes is the memory that copying other columns takes: the page cache, the loaded batches and the copy buffers.
const gatherBytes = 4 << 20

// batchListBytes is set aside for the list of batches where their number is not known. It lasts for about 10 GB.
const batchListBytes = 1 << 20

// tablePlan is an output file or stream: its columns, and how its rows are cut into batches.
type tablePlan struct {
	hasFooter bool // false for a stream
	codec     codec
	options   format.WriteOptions
	memory    tables.Budget

	*tables.Plan
	layouts []*field // of each of the Outputs
	others  *otherColumns

	// decodes is set if some of the other columns come from another format. Measuring them takes as long as writing them.
	decodes bool
	// isCut is set once batchEnds has the row after each batch. Otherwise the batches are chosen as they are written.
	isCut       bool
	batchEnds   []int64
	compressors int
}

func planTable(file *format.File, options format.WriteOptions, hasFooter bool) (*format.Layout, error) {
	codec, err := parseCodec(options.Compression)
	if err != nil {
		return nil, err
	}
	p := &tablePlan{hasFooter: hasFooter, codec: codec, options: options, memory: tables.Budget{Limit: cmp.Or(options.Memory, tables.DefaultMemory)}}
	// A stream gets nested lists, because it is the format of Hugging Face datasets.
	if p.Plan, err = tables.NewPlan(file, hasFooter, &p.memory); err != nil {
		return nil, err
	}
	if p.others, err = newOtherColumns(p.Others); err != nil {
		return nil, err
	}
	p.decodes = slices.ContainsFunc(p.others.sourcesInUse(), func(s *source) bool { return s.adapter != nil })
	// Format.Plan takes no context.
	size, err := p.measure(context.Background())
	if err != nil {
		return nil, err
	}
	return p.layout(size), nil
}

// measure chooses the batches, and gives the size of the output without compression. If that would mean decoding,
// and nobody needs the size, it leaves the batches for later and gives the size of the tensors and the metadata.
func (p *tablePlan) measure(ctx context.Context) (size int64, err error) {
	schema, err := p.Schema(ctx, nil)
	if err != nil {
		return 0, err
	}
	encoded := encodeSchema(schema)
	if err := p.setLayouts(schema, encoded); err != nil {
		return 0, err
	}
	if err := p.checkEmptyColumns(); err != nil {
		return 0, err
	}
	cursor := p.newCursor()
	defer cursor.close()
	counter := &messageWriter{hasFooter: p.hasFooter}
	if err := counter.start(encoded); err != nil {
		return 0, err
	}
	if err := p.eachDictionary(ctx, cursor, &p.memory, counter.startPlain); err != nil {
		return 0, err
	}
	if p.decodes && !p.options.Measure {
		return p.sizeWithTensors(counter.offset)
	}
	p.isCut = true
	err = p.cutBatches(ctx, cursor, &p.memory, func(b *body) error {
		p.batchEnds = append(p.batchEnds, b.firstRow+b.rows)
		return counter.startPlain(b)
	})
	if err != nil {
		return 0, err
	}
	err = counter.finish(encoded)
	return counter.offset, err
}

func (p *tablePlan) sizeWithTensors(size int64) (_ int64, err error) {
	for _, o := range p.Outputs {
		if o.Tensor != nil && err == nil {
			size, err = tables.AddCounts(size, o.Tensor.Bytes())
		}
	}
	return size, err
}

// layout chooses the number of compressors, and says what writing will need. size is that without compression.
func (p *tablePlan) layout(size int64) *format.Layout {
	layout := &format.Layout{Size: size, Memory: p.memory.Used + writeBufferBytes, Scattered: p.fillsAtOnce(), Write: p.write}
	layout.Measured = p.decodes && p.isCut
	batches, spooled := len(p.batchEnds), 3*size
	if !p.isCut {
		layout.Size, layout.Uncompressed = -1, size
		layout.Memory += batchListBytes
		batches, spooled = int(min(p.Rows, math.MaxInt32)), math.MaxInt64
	}
	if len(p.others.Fields) > 0 {
		layout.Memory += gatherBytes
	}
	adapting := int64(0) // only one source is read at a time
	for _, s := range p.others.sourcesInUse() {
		if s.adapter != nil {
			layout.Memory += s.adapter.header.size
			adapting = max(adapting, adapterBytes+2*s.adapter.header.size)
		}
	}
	layout.Memory += adapting
	if p.codec != uncompressed {
		p.compressors = compressorCount(p.memory.Limit-layout.Memory, batches)
		layout.Size = -1
		layout.Uncompressed = size
		layout.Scattered = false
		layout.Memory += min(int64(p.compressors)*2*spoolBytes, spooled) + int64(p.compressors)*encoderBytes
	}
	return layout
}

// fillsAtOnce reports whether one call of Filler.Fill can write all the tensor data.
// The parameters in a field's metadata are needed before anything else.
func (p *tablePlan) fillsAtOnce() bool {
	return !slices.ContainsFunc(p.Outputs, func(o tables.Output) bool {
		t := o.Tensor
		return t != nil && (isWrittenInOrder(o) || t.Quant != nil && !t.Quant.VariesByRow())
	})
}

// isWrittenInOrder reports whether a tensor's bytes cannot go straight to their places. Booleans are packed into bits,
// so two tiles may share a byte. Null rows of a fixed size take room between the others.
func isWrittenInOrder(o tables.Output) bool {
	spans := o.Tensor.Spans
	return o.Tensor.Type == tensor.Bool || spans != nil && spans.HasNulls && !hasOffsets(tables.StorageOf(o.Field.Type))
}

// setLayouts gives each output its layout. The dictionary ids are those that arrow-go chose when it encoded the schema.
func (p *tablePlan) setLayouts(schema *arrow.Schema, encoded []byte) error {
	if err := p.memory.Spend(4*int64(len(encoded)), tables.TheSchema); err != nil {
		return err
	}
	ids, err := walkSchema(rootTable(encoded).table(messageHeaderSlot), &tables.Budget{Limit: math.MaxInt64})
	if err != nil {
		return err
	}
	p.layouts, err = layOut(schema, ids)
	return err
}

func (p *tablePlan) newCursor() *rowCursor { return &rowCursor{otherColumns: p.others} }

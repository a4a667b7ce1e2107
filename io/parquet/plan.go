package parquet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/internal/store"
	arrowio "github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// The sizes of row groups and pages do not depend on the budget, so that the output does not.
const (
	groupBytes   = 128 << 20 // of tensors
	maxGroupRows = 1 << 20
	pageBytes    = 512 << 10 // of values
)

// filePlan is an output: its columns, and how its rows are cut into groups.
type filePlan struct {
	*tables.Plan
	options format.WriteOptions
	codec   pq.CompressionCodec
	columns []*node // one for each of the Outputs
	leaves  []*leaf
	schema  []pq.SchemaElement

	groupRows int64 // the most in a group that is not copied
	// hasCategories is set if a column has an Arrow dictionary. Those of two sources differ, so they cannot share a group.
	hasCategories bool
}

// groupPlan is one row group of an output.
type groupPlan struct {
	first, rows int64
	// If the rows are a whole group of a Parquet input, these say which.
	source *tables.Source
	whole  *rowGroup
}

func parseCodec(name string) (pq.CompressionCodec, error) {
	switch name {
	case "", "snappy":
		return pq.Snappy, nil
	case "zstd":
		return pq.Zstd, nil
	case "none":
		return pq.Uncompressed, nil
	}
	return 0, fmt.Errorf("parquet has no compression %q; use snappy, zstd or none", name)
}

func plan(file *format.File, options format.WriteOptions) (_ *format.Layout, err error) {
	p := &filePlan{options: options}
	if p.codec, err = parseCodec(options.Compression); err != nil {
		return nil, err
	}
	memory := &tables.Budget{Limit: cmp.Or(options.Memory, tables.DefaultMemory)}
	if p.Plan, err = tables.NewPlan(file, false, memory); err != nil {
		return nil, err
	}
	if len(p.Outputs) == 0 {
		return nil, errors.New("parquet needs at least one column")
	}
	estimate, err := p.sizeGroups()
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(p.setSchema(), p.checkCategories()); err != nil {
		return nil, err
	}
	// Until the footer is written, each chunk's metadata is held, encoded.
	const chunkCost = 160
	for g := range p.groups() {
		if err := memory.Spend(chunkCost*int64(len(p.leaves)), "the list of row groups to write"); err != nil {
			return nil, err
		}
		estimate += p.otherBytes(g)
	}
	if options.Measure {
		if estimate, err = p.measure(context.Background()); err != nil { // Format.Plan takes no context
			return nil, err
		}
	}
	layout := &format.Layout{Size: -1, Uncompressed: estimate, Measured: options.Measure, Memory: memory.Used}
	if len(p.Others.Fields) > 0 {
		layout.Memory += shreddingBytes
	}
	buffers := bufferCount(p.codec, memory.Limit-layout.Memory)
	layout.Memory += min(int64(buffers)*bufferBytes(p.codec), 4*estimate)
	layout.Write = func(ctx context.Context, out store.Output, data format.Filler) error {
		return p.write(ctx, newPageWriter(out, p.codec, buffers), data)
	}
	return layout, nil
}

// sizeGroups sets groupRows, and gives the size of the tensors.
func (p *filePlan) sizeGroups() (size int64, err error) {
	const mostEmptyRows = 1 << 30
	for _, o := range p.Outputs {
		p.hasCategories = p.hasCategories || hasDictionary(o.Field.Type, func(*arrow.DictionaryType) bool { return true })
		if o.Tensor == nil {
			continue
		}
		if t := o.Tensor; t.Bytes() == 0 && t.Spans == nil && tables.InnermostLists(t.Shape) > mostEmptyRows {
			return 0, fmt.Errorf("tensor %q of shape %v would be more than %d empty lists; write npy or safetensors", t.Name, t.Shape, mostEmptyRows)
		}
		if size, err = tables.AddCounts(size, o.Tensor.Bytes()); err != nil {
			return 0, err
		}
	}
	rowBytes := size / max(p.Rows, 1)
	p.groupRows = min(maxGroupRows, max(1, groupBytes/max(rowBytes, 1)))
	return size, nil
}

// hasDictionary reports whether a type holds a dictionary that matches, at any depth.
func hasDictionary(t arrow.DataType, matches func(*arrow.DictionaryType) bool) bool {
	if nested, ok := tables.StorageOf(t).(arrow.NestedType); ok {
		return slices.ContainsFunc(nested.Fields(), func(f arrow.Field) bool { return hasDictionary(f.Type, matches) })
	}
	dictionary, ok := tables.StorageOf(t).(*arrow.DictionaryType)
	return ok && matches(dictionary)
}

// checkCategories refuses a join whose dictionaries a reader could not merge, though each row group may have its own.
func (p *filePlan) checkCategories() error {
	first, end := p.Others.InUse()
	mayNotMerge := func(t *arrow.DictionaryType) bool { return t.Ordered || byteWidth(t.IndexType) < 4 }
	var positions []int
	for i, f := range p.Others.Fields {
		if hasDictionary(f.Type, mayNotMerge) {
			positions = append(positions, p.Others.Sources[first].Positions[i])
		}
	}
	if positions == nil || end-first < 2 {
		return nil
	}
	var sources []format.TableSource
	for _, s := range p.Others.Sources[first:end] {
		sources = append(sources, s.TableSource)
	}
	merged, err := arrowio.OpenJoined(sources, positions)
	if err != nil {
		return err
	}
	return merged.Close()
}

// groups cuts the rows. Where they are those of a Parquet input in their order, it keeps to its groups, so that chunks can be copied.
func (p *filePlan) groups() iter.Seq[groupPlan] {
	others := p.Others
	followsSources := len(others.Sources) > 0 && others.Rows.Count == p.Rows
	mayCopy := slices.ContainsFunc(p.Outputs, func(o tables.Output) bool { return o.Tensor == nil || o.Tensor.CopyOf != "" })
	return func(yield func(groupPlan) bool) {
		for first := int64(0); first < p.Rows; {
			g := groupPlan{first: first, rows: min(p.groupRows, p.Rows-first)}
			if followsSources && mayCopy {
				index, wanted := others.Find(first, p.Rows-first)
				p.fitGroup(&g, others.Sources[index], wanted)
			}
			if !yield(g) {
				return
			}
			first += g.rows
		}
	}
}

// fitGroup fits a group to the source of its first row, of which some rows are wanted.
func (p *filePlan) fitGroup(g *groupPlan, source *tables.Source, wanted tensor.Range) {
	if p.hasCategories {
		g.rows = min(g.rows, wanted.Count)
	}
	f, isParquet := source.TableSource.(*file)
	if !isParquet || wanted.Step != 1 {
		return
	}
	stored := f.groupOf(wanted.Start)
	g.rows = min(g.rows, stored.end()-wanted.Start)
	if stored.first == wanted.Start && stored.rows <= wanted.Count {
		g.rows, g.source, g.whole = stored.rows, source, stored
	}
}

// otherBytes estimates the size of a group's other columns, as far as their source tells.
func (p *filePlan) otherBytes(g groupPlan) (size int64) {
	if len(p.Others.Fields) == 0 {
		return 0
	}
	index, wanted := p.Others.Find(g.first, g.rows)
	source := p.Others.Sources[index]
	f, isParquet := source.TableSource.(*file)
	if !isParquet {
		return 0
	}
	stored := f.groupOf(wanted.Start)
	for _, position := range source.Positions {
		for _, l := range f.columns[position].leaves() {
			share := float64(g.rows) / float64(stored.rows)
			size += int64(share * float64(min(max(stored.chunks[l.index].bytes, 0), math.MaxInt32)))
		}
	}
	return size
}

// setSchema gives each output its elements, and parses them as a reader would, for their levels.
func (p *filePlan) setSchema() (err error) {
	p.schema = []pq.SchemaElement{withChildren(pq.SchemaElement{Name: "schema"}, len(p.Outputs))}
	for _, o := range p.Outputs {
		if stored := p.copiedWhole(o); stored != nil {
			p.schema = append(p.schema, stored.elements...)
		} else if p.schema, err = appendElements(p.schema, o.Field); err != nil {
			return fmt.Errorf("column %q: %w", o.Field.Name, err)
		}
	}
	p.columns, p.leaves, err = parseSchema(p.schema)
	return err
}

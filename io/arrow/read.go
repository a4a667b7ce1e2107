package arrow

import (
	"context"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

// tableReader decides which columns are tensors.
type tableReader struct {
	*part
	taken    []bool
	why      []string // for each column that is no tensor
	uneven   []bool
	locators []*locator
}

func readTable(ctx context.Context, p *part) *format.File {
	defer p.spill.release()
	r := &tableReader{part: p}
	lists, primitives := r.candidates()
	if len(lists) > 0 {
		r.locate(ctx, lists)
	}
	if !slices.ContainsFunc(r.locators, func(l *locator) bool { return !l.aside }) {
		for _, l := range r.locators {
			l.aside = l.foreign // the table has nothing else, so its plain columns are all tensors
		}
		if len(primitives) > 0 || len(lists) == 0 {
			r.locate(ctx, primitives)
		}
		slices.SortFunc(r.locators, func(a, b *locator) int { return a.position - b.position })
	}
	p.dictionaryBlocks, p.batchBlocks = nil, nil

	file := &format.File{Native: p, Close: p.close, Table: &format.Table{Parts: []format.Native{p}, Rows: tensor.All(p.rows)}}
	for _, l := range r.locators {
		file.Tensors = append(file.Tensors, l.tensor(p))
		r.taken[l.position] = false
	}
	file.Tensors = restoreQuantization(file.Tensors)
	for i, rides := range r.taken {
		if f := p.schema.Field(i); rides {
			p.riders = append(p.riders, i)
			file.Table.Riders = append(file.Table.Riders, format.Rider{Name: f.Name, Type: typeName(f), Why: r.why[i], Uneven: r.uneven[i]})
		}
	}
	metadata := withoutKeys(p.schema.Metadata(), datasetsKey, pandasKey)
	for i, key := range metadata.Keys() {
		file.Metadata = append(file.Metadata, format.Pair{Key: key, Value: metadata.Values()[i]})
	}
	return file
}

// candidates sorts the columns that may be tensors into those tried first, and those tried if that leaves none.
func (r *tableReader) candidates() (first, second []*locator) {
	fields := r.schema.Fields()
	r.taken, r.why, r.uneven = make([]bool, len(fields)), make([]string, len(fields)), make([]bool, len(fields))
	uses, codesOf := map[string]int{}, map[string]string{}
	for _, f := range fields {
		uses[f.Name]++
		for _, name := range quantizedColumns(f) {
			codesOf[name] = f.Name
		}
	}
	for i, f := range fields {
		owner, quantized := codesOf[f.Name]
		if !quantized {
			owner = f.Name
		}
		if r.taken[i] = r.options.Takes(owner); !r.taken[i] {
			continue
		}
		named := quantized || r.options.Named != nil && r.options.Named(f.Name)
		wanted := r.options.Wanted != nil && r.options.Wanted(f.Name)
		c := describeColumn(f, i)
		if c == nil {
			if r.why[i] = "its values are not numbers"; f.Metadata.FindKey(quantrecord.Key) >= 0 {
				damaged("column %q has a quantization record and holds no codes", f.Name)
			}
			continue
		}
		l := &locator{column: c, required: named || wanted, chunks: chunks{part: r.part}}
		switch {
		case uses[f.Name] > 1:
			if r.why[i] = "another column has the same name"; l.required {
				failf("%d columns are named %q", uses[f.Name], f.Name)
			}
		case l.required:
			l.aside = !named && (c.foreign || len(c.levels) == 1 && !r.options.ScalarColumns)
			first = append(first, l)
		case c.foreign:
			r.why[i] = "it has an extension type; name it to use the stored values"
		case len(c.levels) == 1 && r.options.ScalarColumns:
			first = append(first, l)
		case len(c.levels) == 1:
			r.why[i] = "it has one value a row; name it to use it as a tensor"
			second = append(second, l)
		default:
			// A type that fixes the shape declares a tensor. Letting it ride would skip the stages in silence.
			l.required = !slices.ContainsFunc(c.shape, func(extent int64) bool { return extent < 0 })
			first = append(first, l)
		}
	}
	return first, second
}

func (r *tableReader) locate(ctx context.Context, candidates []*locator) {
	before := r.memory.used
	r.scan(ctx, func(c *pages, b *batch, firstRow int64) {
		for _, l := range candidates {
			l.visit(c, b, firstRow)
		}
	})
	for _, l := range candidates {
		if r.why[l.position] = l.why; l.why == "" {
			r.locators = append(r.locators, l)
		} else {
			r.uneven[l.position] = true
		}
	}
	if len(r.locators) == 0 {
		r.memory.used = before
	}
}

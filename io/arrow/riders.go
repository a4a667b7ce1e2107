package arrow

import (
	"cmp"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// riders are the columns that are copied, and the rows to take from them.
type riders struct {
	parts   []*part
	ends    []int64 // the row after each part
	columns [][]int // for each part, where its riders are
	fields  []arrow.Field
	rows    tensor.Range
	spills  *spillsInUse
}

func (*riders) FormatName() string { return formatName }

// newRiders finds the columns that a table lists, and checks its rows.
func newRiders(table *format.Table) *riders {
	if table == nil {
		return &riders{}
	}
	memo := cmp.Or(table.Memo, new(format.Native))
	if *memo == nil {
		*memo = matchRiders(table)
	}
	r := *(*memo).(*riders)
	r.rows = table.Rows
	total := r.total()
	last := r.rows.Start + (r.rows.Count-1)*r.rows.Step
	if len(table.OtherColumns) > 0 && (len(r.parts) == 0 || r.rows.Count > 0 && (min(r.rows.Start, last) < 0 || max(r.rows.Start, last) >= total)) {
		failf("rows %d to %d are wanted of a table that has %d", r.rows.Start, last, total)
	}
	return &r
}

// total counts the rows of all the parts.
func (r *riders) total() int64 {
	if len(r.ends) == 0 {
		return 0
	}
	return r.ends[len(r.ends)-1]
}

// partOf gives the index of the part that holds a row.
func (r *riders) partOf(row int64) int {
	return sort.Search(len(r.ends), func(i int) bool { return r.ends[i] > row })
}

// partsInUse gives the first part that holds any of the rows, and the one after the last. With no rows, it gives the first part.
func (r *riders) partsInUse() (first, end int) {
	if r.rows.Count == 0 {
		return 0, min(1, len(r.parts))
	}
	last := r.rows.Start + (r.rows.Count-1)*r.rows.Step
	return r.partOf(min(r.rows.Start, last)), min(r.partOf(max(r.rows.Start, last))+1, len(r.parts))
}

// matchRiders checks that all the parts have the columns that the table lists.
func matchRiders(table *format.Table) *riders {
	r := &riders{spills: &spillsInUse{}}
	total := int64(0)
	for _, native := range table.Parts {
		p, ok := native.(*part)
		if !ok {
			failf("columns from %s cannot be written to arrow", native.FormatName())
		}
		total = addCounts(total, p.rows)
		r.parts, r.ends = append(r.parts, p), append(r.ends, total)
	}
	// If the first part has no riders, the table lists those of a later one.
	if at := slices.IndexFunc(r.parts, func(p *part) bool { return len(p.riders) > 0 }); at > 0 {
		r.match(r.parts[at], nil)
	}
	for _, p := range r.parts {
		r.columns = append(r.columns, r.match(p, table.OtherColumns))
	}
	return r
}

func (r *riders) match(p *part, wanted []format.OtherColumn) (columns []int) {
	first := r.parts[0]
	mismatch := func(name, how string) {
		failf("%q and %q do not join: column %q %s; leave it out with tensors", first.in.Name(), p.in.Name(), name, how)
	}
	byName := map[string][]int{}
	for _, column := range p.taken {
		name := p.schema.Field(column).Name
		byName[name] = append(byName[name], column)
	}
	for i, rider := range wanted {
		if len(byName[rider.Name]) == 0 {
			mismatch(rider.Name, "is missing from the second")
		}
		column := byName[rider.Name][0]
		columns, byName[rider.Name] = append(columns, column), byName[rider.Name][1:]
		f := p.schema.Field(column)
		if i == len(r.fields) {
			r.fields = append(r.fields, f)
		} else if !sameType(r.fields[i], f) {
			mismatch(f.Name, "is "+typeName(r.fields[i])+" in one and "+typeName(f)+" in the other")
		}
		r.fields[i].Nullable = r.fields[i].Nullable || f.Nullable
	}
	for _, column := range first.riders {
		delete(byName, first.schema.Field(column).Name)
	}
	for _, column := range p.riders {
		if name := p.schema.Field(column).Name; len(byName[name]) > 0 {
			mismatch(name, "is missing from the first, or is a tensor there")
		}
	}
	return columns
}

func sameType(a, b arrow.Field) bool {
	nameA, metadataA := extensionOf(a)
	nameB, metadataB := extensionOf(b)
	return nameA == nameB && metadataA == metadataB && arrow.TypeEqual(a.Type, b.Type)
}

// rowCursor finds the input batches that hold the output's rows.
type rowCursor struct {
	*riders
	gatherer
	loaded map[batchKey]*batch
}

type batchKey struct {
	part   *part
	offset int64
}

// stretch is some rows of one input batch.
type stretch struct {
	batch        *batch
	part         int
	start, count int64
}

// maxLoadedBytes bounds the metadata of the input batches that one output batch draws on.
const maxLoadedBytes = 256 << 10

// stretches locates up to count of the output's rows from first, and gives how many that was.
func (c *rowCursor) stretches(first, count int64) (list []stretch, found int64) {
	previous, held := c.loaded, int64(0)
	c.loaded = map[batchKey]*batch{}
	inUse := map[*part]bool{}
	for found < count && held < maxLoadedBytes {
		row := c.rows.Start + (first+found)*c.rows.Step
		index := c.partOf(row)
		p := c.parts[index]
		row -= c.ends[index] - p.rows
		entry := p.batches[sort.Search(len(p.batches), func(i int) bool { return p.batches[i].firstRow > row })-1]
		row -= entry.firstRow
		key := batchKey{p, entry.offset}
		b := previous[key]
		if b == nil {
			m := c.message(p, entry.offset)
			b = parseBatch(p, m, m.header, p.fields)
		}
		if row >= b.rows {
			failf("%q changed while it was being read", p.in.Name())
		}
		c.loaded[key], inUse[p], held = b, true, held+b.metadataBytes
		n := count - found
		if step := c.rows.Step; step > 0 {
			n = min(n, (b.rows-1-row)/step+1)
		} else if step < 0 {
			n = min(n, row/-step+1)
		}
		list, found = append(list, stretch{b, index, row, n}), found+n
	}
	c.spills.replace(inUse)
	return list, found
}

// spans gives the elements of one rider in the stretches.
func (c *rowCursor) spans(list []stretch, rider int) spans {
	return func(visit func(span)) {
		for _, s := range list {
			visit(span{&s.batch.columns[c.columns[s.part][rider]], s.start, c.rows.Step, s.count})
		}
	}
}

package parquet

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// rowLevels makes the levels for the rows that a tensor has in a row group, a page at a time.
type rowLevels struct {
	tensor *format.Tensor
	column *node
	lists  []*node
	levels levelWriter
	// extents has the length of the lists at each depth. For a ragged tensor, the first one is that of the current row.
	extents tensor.Shape
	perItem int64 // how long the first list is for each item of a ragged row

	row, end int64
	begun    int64         // counts the entries of the current row that earlier pages hold
	spans    []format.Span // of the rows from row on
	buffer   []format.Span

	// The pages of a tensor that is not ragged mostly have the same levels.
	last     pageContent
	lastRows int64
}

// A page holds whole rows, as some readers expect, unless one row is more than longRow times as large as a page should be.
const longRow = 8

func newRowLevels(column *node, t *format.Tensor, g groupPlan) *rowLevels {
	r := &rowLevels{tensor: t, column: column, row: g.first, end: g.first + g.rows, perItem: 1}
	n := column
	for ; n.isList; n = n.children[0] {
		r.lists = append(r.lists, n)
	}
	r.levels = newLevelWriter(n.leaf)
	r.extents = t.Shape[1:].Clone()
	isFlat := len(r.lists) == 1
	switch {
	case t.Spans != nil && isFlat:
		r.perItem = r.extents.Count()
		r.extents = tensor.Shape{0}
	case t.Spans != nil && len(r.lists) > 0:
		r.extents = t.Shape.Clone()
	case isFlat:
		r.extents = tensor.Shape{r.extents.Count()}
	}
	return r
}

// box gives the elements of the rows.
func (r *rowLevels) box() (format.Box, error) {
	t := r.tensor
	if t.Spans == nil {
		return t.Rows(r.row, r.end), nil
	}
	start, end, err := t.Spans.Items(r.row, r.end-r.row)
	return t.Rows(start, end), err
}

func (r *rowLevels) done() bool { return r.row == r.end }

// nextPage starts a page with the levels of about so many entries, and gives how many values it takes.
func (r *rowLevels) nextPage(p *pageContent, entries int) (values int, err error) {
	perRow := r.entriesOfRow()
	if r.tensor.Spans == nil && perRow <= longRow*int64(entries) {
		rows := min(max(1, int64(entries)/perRow), r.end-r.row)
		r.wholeRows(p, rows)
		return p.entries - p.nulls, nil
	}
	for !r.done() && r.levels.entries < entries {
		isNull, err := r.startRow()
		if err != nil {
			return 0, err
		}
		perRow = r.entriesOfRow()
		upTo := perRow
		switch {
		case isNull:
			r.column.wroteNull = true
			r.levels.add(0, r.column.def-1, 1)
		case perRow > longRow*int64(entries):
			upTo = min(perRow, r.begun+int64(entries-r.levels.entries))
			fallthrough
		default:
			r.addEntries(r.begun, upTo)
		}
		r.begun = upTo % perRow
		if r.begun == 0 {
			r.row++
			r.spans = r.spans[min(1, len(r.spans)):]
		}
	}
	r.levels.finish(p)
	return p.entries - p.nulls, nil
}

// wholeRows is nextPage for rows that are all alike.
func (r *rowLevels) wholeRows(p *pageContent, rows int64) {
	r.row += rows
	if rows == r.lastRows {
		p.body = append(p.body, r.last.body...)
		p.entries, p.nulls = r.last.entries, r.last.nulls
		return
	}
	if len(r.lists) == 0 {
		r.levels.addValues(0, int(rows))
	}
	for i := int64(0); len(r.lists) > 0 && i < rows; i++ {
		r.addEntries(0, r.entriesOfRow())
	}
	r.levels.finish(p)
	r.last, r.lastRows = *p, rows
	r.last.body = slices.Clone(p.body)
}

// startRow sets the first extent to the length of the current row, if the tensor is ragged.
func (r *rowLevels) startRow() (isNull bool, err error) {
	if r.tensor.Spans == nil {
		return false, nil
	}
	if len(r.spans) == 0 {
		count := int(min(r.end-r.row, 4096))
		r.buffer = slices.Grow(r.buffer[:0], count)[:count]
		r.spans = r.buffer
		if err := r.tensor.Spans.Read(r.spans, r.row); err != nil {
			return false, err
		}
	}
	length := r.spans[0].Length
	if len(r.lists) > 0 {
		r.extents[0] = max(0, length) * r.perItem
	}
	if length == format.NullRow && r.column.def == 0 {
		return false, fmt.Errorf("row %d of column %q is null, and its schema says that none is", r.row, r.tensor.Name)
	}
	return length == format.NullRow, nil
}

// filled gives the extents before the first empty list. Each empty list takes an entry, as a value does.
func (r *rowLevels) filled() tensor.Shape {
	if empty := slices.Index(r.extents, 0); empty >= 0 {
		return r.extents[:empty]
	}
	return r.extents
}

func (r *rowLevels) entriesOfRow() int64 { return r.filled().Count() }

// addEntries adds the entries [from, to) of a row that is not null.
func (r *rowLevels) addEntries(from, to int64) {
	extents := r.filled()
	depth := len(extents)
	def := r.levels.most.def
	if depth < len(r.lists) {
		def = r.lists[depth].def
	}
	if depth == 0 {
		r.levels.add(0, def, 1)
		return
	}
	innermost := extents[depth-1]
	for from < to {
		// An entry continues the innermost list of those in which it is not first.
		rep := depth
		for index := from; rep > 0 && index%extents[rep-1] == 0; rep-- {
			index /= extents[rep-1]
		}
		count := min(to-from, innermost-from%innermost)
		r.levels.add(uint8(rep), def, 1)
		r.levels.add(uint8(depth), def, int(count-1))
		from += count
	}
}

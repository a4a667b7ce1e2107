package arrow

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// NullFinder finds the rows in which some columns are null, in sources of any format. Of an IPC file it reads only the bitmaps.
type NullFinder struct{ cursor rowCursor }

// FindNulls looks at the columns that have some names, in some rows of sources that follow one another.
func FindNulls(sources []format.TableSource, rows tensor.Range, names map[string]bool) (*NullFinder, error) {
	others := &tables.Others{Rows: rows, Memo: new(format.Native)}
	for _, from := range sources {
		s := &tables.Source{TableSource: from, Start: others.TotalRows(), End: others.TotalRows() + from.Rows()}
		found := map[string]bool{}
		for _, column := range from.Columns() {
			if name := column.Field.Name; names[name] {
				s.Positions = append(s.Positions, column.Position)
				found[name] = true
			}
		}
		for _, name := range slices.Sorted(maps.Keys(names)) {
			if !found[name] {
				return nil, fmt.Errorf("%q has no column %q; leave it out with skip", from.Name(), name)
			}
		}
		others.Sources = append(others.Sources, s)
	}
	columns, err := newOtherColumns(others)
	return &NullFinder{rowCursor{otherColumns: columns}}, err
}

// Mark sets the entries of null that stand for rows with a null. The first entry is for one of the finder's rows.
func (n *NullFinder) Mark(ctx context.Context, null []bool, first int64) error {
	for len(null) > 0 {
		list, found, err := n.cursor.find(ctx, first, int64(len(null)))
		if err != nil {
			return err
		}
		for _, b := range list {
			for _, position := range b.positions {
				n.cursor.markNulls(null, span{&b.batch.columns[position], b.rows.Start, b.rows.Step, b.rows.Count})
			}
			null = null[b.rows.Count:]
		}
		if n.cursor.err != nil {
			return n.cursor.err
		}
		first += found
	}
	return nil
}

// markNulls goes by the validity bitmap, as pyarrow's drop_null does. So a union or a run-end encoded array has no nulls.
func (c *pageCache) markNulls(null []bool, s span) {
	switch id := s.storage.ID(); {
	case id == arrow.NULL:
		for i := range s.count {
			null[i] = true
		}
	case s.nulls > 0 && id != arrow.RUN_END_ENCODED && !arrow.IsUnion(id):
		for i := range s.count {
			null[i] = null[i] || c.isNull(s.array, s.index(i))
		}
	}
}

// Close frees what the finder holds.
func (n *NullFinder) Close() {
	n.cursor.close()
	n.cursor.spills.replace(nil)
}

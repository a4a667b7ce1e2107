package arrow

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// otherColumns is the columns of an output that are copied from its sources, and the rows to take from them.
type otherColumns struct {
	sources []*source
	fields  []arrow.Field
	rows    tensor.Range

	// The pieces of a split share these.
	spills *spillsInUse
	merged *dictionaryCache
}

func emptyOtherColumns() *otherColumns {
	return &otherColumns{spills: &spillsInUse{}, merged: &dictionaryCache{}}
}

// FormatName lets the value be kept in format.Table.Memo.
func (*otherColumns) FormatName() string { return formatName }

// source is a format.TableSource, as one table uses it.
type source struct {
	format.TableSource
	start, end int64 // it holds the table's rows [start, end)
	positions  []int // of the other columns among its own

	// The bytes are copied straight from file if the source is one. Any other source is read through an adapter.
	file    *ipcFile
	adapter *adapter
}

// inputField gives the layout that the source has for one of the other columns.
func (s *source) inputField(column int) inputField {
	if s.adapter != nil {
		return inputField{s.adapter.header, s.adapter.header.fields[column]}
	}
	return inputField{s.file, s.file.fields[s.positions[column]]}
}

// newOtherColumns finds the columns that a table lists in its sources. table may be nil.
func newOtherColumns(table *format.Table) (*otherColumns, error) {
	if table == nil {
		return emptyOtherColumns(), nil
	}
	memo := cmp.Or(table.Memo, new(format.Native))
	matched, ok := (*memo).(*otherColumns)
	if !ok {
		var err error
		if matched, err = matchSources(table); err != nil {
			return nil, err
		}
		*memo = matched
	}
	o := *matched
	o.rows = table.Rows
	if len(table.OtherColumns) == 0 {
		return &o, nil
	}
	return &o, o.checkRows()
}

func (o *otherColumns) lastRow() int64 { return o.rows.Start + (o.rows.Count-1)*o.rows.Step }

func (o *otherColumns) checkRows() error {
	first, last := o.rows.Start, o.lastRow()
	if len(o.sources) == 0 || o.rows.Count > 0 && (min(first, last) < 0 || max(first, last) >= o.totalRows()) {
		return fmt.Errorf("rows %d to %d are wanted of a table that has %d", first, last, o.totalRows())
	}
	return nil
}

// totalRows counts the rows of all the sources.
func (o *otherColumns) totalRows() int64 {
	if len(o.sources) == 0 {
		return 0
	}
	return o.sources[len(o.sources)-1].end
}

// sourceOf gives the index of the source that holds a row.
func (o *otherColumns) sourceOf(row int64) int {
	return sort.Search(len(o.sources), func(i int) bool { return o.sources[i].end > row })
}

// sourcesInUse gives the sources from the first to the last that holds any of the rows. With no rows, it gives the first source.
func (o *otherColumns) sourcesInUse() []*source {
	if o.rows.Count == 0 {
		return o.sources[:min(1, len(o.sources))]
	}
	first := o.sourceOf(min(o.rows.Start, o.lastRow()))
	last := o.sourceOf(max(o.rows.Start, o.lastRow()))
	return o.sources[first:min(last+1, len(o.sources))]
}

// matchSources checks that every source has the columns that the table lists, with the same types.
func matchSources(table *format.Table) (*otherColumns, error) {
	o := emptyOtherColumns()
	for _, s := range table.Sources {
		end, err := addCounts(o.totalRows(), s.Rows())
		if err != nil {
			return nil, err
		}
		file, _ := s.(*ipcFile)
		o.sources = append(o.sources, &source{TableSource: s, start: o.totalRows(), end: end, file: file})
	}
	if len(o.sources) == 0 {
		return o, nil
	}
	first := otherNames(o.sources[0])
	if len(first) == 0 {
		// The table then lists the columns of a later source, and the first would be blamed for differing from itself.
		if at := slices.IndexFunc(o.sources, func(s *source) bool { return len(otherNames(s)) > 0 }); at > 0 {
			return nil, o.match(o.sources[at], nil, first)
		}
	}
	for _, s := range o.sources {
		err := o.match(s, table.OtherColumns, first)
		if err == nil && s.file == nil && len(s.positions) > 0 {
			s.adapter, err = newAdapter(s.TableSource, s.positions)
		}
		if err != nil {
			return nil, err
		}
	}
	return o, nil
}

// otherNames gives the names of the columns that a source's reader listed as other columns.
func otherNames(s *source) map[string]bool {
	names := map[string]bool{}
	for _, column := range s.Columns() {
		if column.Other {
			names[column.Field.Name] = true
		}
	}
	return names
}

// match finds the wanted columns in s, and sets its positions. inFirst is otherNames of the first source.
func (o *otherColumns) match(s *source, wanted []format.OtherColumn, inFirst map[string]bool) error {
	mismatch := func(name, how string) error {
		return fmt.Errorf("%q and %q do not join: column %q %s; leave it out with tensors", o.sources[0].Name(), s.Name(), name, how)
	}
	columns := s.Columns()
	unmatched := map[string][]*format.SourceColumn{} // several columns may have one name
	for i, column := range columns {
		unmatched[column.Field.Name] = append(unmatched[column.Field.Name], &columns[i])
	}
	for i, other := range wanted {
		candidates := unmatched[other.Name]
		if len(candidates) == 0 {
			return mismatch(other.Name, "is missing from the second")
		}
		unmatched[other.Name] = candidates[1:]
		s.positions = append(s.positions, candidates[0].Position)
		f := candidates[0].Field
		if i == len(o.fields) {
			o.fields = append(o.fields, f)
		} else if !sameType(o.fields[i], f) {
			return mismatch(f.Name, "is "+typeName(o.fields[i])+" in one and "+typeName(f)+" in the other")
		}
		o.fields[i].Nullable = o.fields[i].Nullable || f.Nullable
	}
	for _, column := range columns {
		if name := column.Field.Name; column.Other && !inFirst[name] && len(unmatched[name]) > 0 {
			return mismatch(name, "is missing from the first, or is a tensor there")
		}
	}
	return nil
}

func sameType(a, b arrow.Field) bool {
	nameA, metadataA := extensionOf(a)
	nameB, metadataB := extensionOf(b)
	return nameA == nameB && metadataA == metadataB && arrow.TypeEqual(a.Type, b.Type)
}

package tables

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Others is the columns of an output that are copied from its sources, and the rows to take from them.
type Others struct {
	Sources []*Source
	Fields  []arrow.Field
	Rows    tensor.Range
	// Renumbered is format.Table.Renumbered.
	Renumbered bool
	// Memo is where a writer keeps what it derives from Sources and Fields. The pieces of a split share it.
	Memo *format.Native
}

// FormatName lets the value be kept in format.Table.Memo.
func (*Others) FormatName() string { return "table" }

// Source is a format.TableSource, as one table uses it.
type Source struct {
	format.TableSource
	Start, End int64 // it holds the table's rows [Start, End)
	Positions  []int // of the other columns among its own
}

// NewOthers finds the columns that a table lists in its sources. table may be nil.
func NewOthers(table *format.Table) (*Others, error) {
	if table == nil {
		return &Others{Memo: new(format.Native)}, nil
	}
	memo := cmp.Or(table.Memo, new(format.Native))
	matched, ok := (*memo).(*Others)
	if !ok {
		var err error
		if matched, err = matchSources(table); err != nil {
			return nil, err
		}
		*memo = matched
	}
	o := *matched
	o.Rows, o.Renumbered = table.Rows, table.Renumbered
	if len(table.OtherColumns) == 0 {
		return &o, nil
	}
	return &o, o.CheckRows()
}

// Find gives the index of the source that holds the first of count rows of the output, from first on.
// It also gives those of the rows that the source holds, as the source numbers them.
func (o *Others) Find(first, count int64) (source int, rows tensor.Range) {
	rows = o.Rows.Pick(tensor.Range{Start: first, Step: 1, Count: count})
	source = o.sourceOf(rows.Start)
	s := o.Sources[source]
	rows.Count = min(rows.Count, StepsWithin(rows.Start, rows.Step, s.Start, s.End))
	rows.Start -= s.Start
	return source, rows
}

// StepsWithin counts how many of i, i+step, i+2*step and so on lie in [start, end). i itself must.
func StepsWithin(i, step, start, end int64) int64 {
	switch {
	case step > 0:
		return (end-1-i)/step + 1
	case step < 0:
		return (i-start)/-step + 1
	}
	return math.MaxInt64
}

func (o *Others) lastRow() int64 { return o.Rows.Start + (o.Rows.Count-1)*o.Rows.Step }

// CheckRows refuses Rows that the sources do not have.
func (o *Others) CheckRows() error {
	first, last := o.Rows.Start, o.lastRow()
	if len(o.Sources) == 0 || o.Rows.Count > 0 && (min(first, last) < 0 || max(first, last) >= o.TotalRows()) {
		return fmt.Errorf("rows %d to %d are wanted of a table that has %d", first, last, o.TotalRows())
	}
	return nil
}

// TotalRows counts the rows of all the sources.
func (o *Others) TotalRows() int64 {
	if len(o.Sources) == 0 {
		return 0
	}
	return o.Sources[len(o.Sources)-1].End
}

// sourceOf gives the index of the source that holds a row.
func (o *Others) sourceOf(row int64) int {
	return sort.Search(len(o.Sources), func(i int) bool { return o.Sources[i].End > row })
}

// InUse gives the sources [first, end) that lie between the first and the last of the rows. With no rows, it gives the first source.
func (o *Others) InUse() (first, end int) {
	if o.Rows.Count == 0 {
		return 0, min(1, len(o.Sources))
	}
	first = o.sourceOf(min(o.Rows.Start, o.lastRow()))
	last := o.sourceOf(max(o.Rows.Start, o.lastRow()))
	return first, min(last+1, len(o.Sources))
}

// matchSources checks that every source has the columns that the table lists, with the same types.
func matchSources(table *format.Table) (*Others, error) {
	o := &Others{Memo: new(format.Native)}
	for _, s := range table.Sources {
		end, err := AddCounts(o.TotalRows(), s.Rows())
		if err != nil {
			return nil, err
		}
		o.Sources = append(o.Sources, &Source{TableSource: s, Start: o.TotalRows(), End: end})
	}
	if len(o.Sources) == 0 {
		return o, nil
	}
	first := otherNames(o.Sources[0])
	if len(first) == 0 {
		// The table then lists the columns of a later source, and the first would be blamed for differing from itself.
		if at := slices.IndexFunc(o.Sources, func(s *Source) bool { return len(otherNames(s)) > 0 }); at > 0 {
			return nil, o.match(o.Sources[at], nil, first)
		}
	}
	for _, s := range o.Sources {
		if err := o.match(s, table.OtherColumns, first); err != nil {
			return nil, err
		}
	}
	return o, nil
}

// otherNames gives the names of the columns that a source's reader listed as other columns.
func otherNames(s *Source) map[string]bool {
	names := map[string]bool{}
	for _, column := range s.Columns() {
		if column.Other {
			names[column.Field.Name] = true
		}
	}
	return names
}

// match finds the wanted columns in s, and sets its positions. inFirst is otherNames of the first source.
func (o *Others) match(s *Source, wanted []format.OtherColumn, inFirst map[string]bool) error {
	mismatch := func(name, how string) error {
		return fmt.Errorf("%q and %q do not join: column %q %s; leave it out with tensors", o.Sources[0].Name(), s.Name(), name, how)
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
		s.Positions = append(s.Positions, candidates[0].Position)
		f := candidates[0].Field
		if i == len(o.Fields) {
			o.Fields = append(o.Fields, f)
		} else if !SameType(o.Fields[i], f) {
			return mismatch(f.Name, "is "+TypeName(o.Fields[i])+" in one and "+TypeName(f)+" in the other")
		}
		o.Fields[i].Nullable = o.Fields[i].Nullable || f.Nullable
	}
	for _, column := range columns {
		if name := column.Field.Name; column.Other && !inFirst[name] && len(unmatched[name]) > 0 {
			return mismatch(name, "is missing from the first, or is a tensor there")
		}
	}
	return nil
}

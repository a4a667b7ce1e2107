package arrow

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// OpenJoined reads sources of any format as one, whose rows follow one another. The positions are those of the columns in
// the first source. It merges the sources' dictionaries.
func OpenJoined(sources []format.TableSource, positions []int) (format.ColumnReader, error) {
	if len(sources) == 1 {
		return sources[0].OpenColumns(positions)
	}
	// Columns are matched by name and then in order, so all those that have a wanted name are matched.
	columns := sources[0].Columns()
	names := map[int]string{}
	for _, column := range columns {
		names[column.Position] = column.Field.Name
	}
	wanted := map[string]bool{}
	for _, position := range positions {
		wanted[names[position]] = true
	}
	table := &format.Table{Sources: sources}
	for _, column := range columns {
		if wanted[column.Field.Name] {
			table.OtherColumns = append(table.OtherColumns, format.OtherColumn{Name: column.Field.Name})
		}
	}
	others, err := tables.NewOthers(table)
	if err != nil {
		return nil, err
	}

	order := make([]int, len(positions))
	for i, position := range positions {
		if order[i] = slices.Index(others.Sources[0].Positions, position); order[i] < 0 {
			return nil, fmt.Errorf("%q has no column %d", sources[0].Name(), position)
		}
	}
	others.Fields = inOrderOf(order, others.Fields)
	for _, s := range others.Sources {
		s.Positions = inOrderOf(order, s.Positions)
	}
	others.Rows = tensor.All(others.TotalRows())
	return openColumns(others, tables.Budget{Limit: tables.DefaultMemory})
}

func inOrderOf[T any](order []int, items []T) []T {
	picked := make([]T, len(order))
	for i, from := range order {
		picked[i] = items[from]
	}
	return picked
}

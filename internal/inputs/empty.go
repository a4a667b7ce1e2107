package inputs

import (
	"context"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// A table without rows does not show how long its lists are, and Spark writes such files among the others.
// So that the stages can treat it like those, it gets the lengths of the first table that has rows.

// siblings is the separate inputs of one run.
type siblings struct {
	matches []Match
	once    sync.Once
	rows    map[typedColumn]tensor.Shape
}

type typedColumn struct{ name, typ string }

func lacksLengths(t *format.Tensor) bool {
	return t.Column != nil && t.Quant == nil && t.Shape[0] == 0 && slices.Contains(t.Column.RowShape, -1)
}

// fillLengths sets the lengths that the only file of an input lacks.
func (o *Opener) fillLengths(ctx context.Context, s *Source) {
	all, file := s.siblings, s.Files[0]
	if all == nil || o.ReadOnly || !slices.ContainsFunc(file.Tensors, lacksLengths) {
		return
	}
	all.once.Do(func() {
		for i := 0; i < len(all.matches) && all.rows == nil; i++ {
			all.rows = o.rowShapes(ctx, all.matches[i])
		}
	})
	for _, t := range file.Tensors {
		if !lacksLengths(t) {
			continue
		}
		if row := all.rows[typedColumn{t.Name, t.Column.Type}]; len(row) == len(t.Shape)-1 {
			t.Shape = append(tensor.Shape{0}, row...)
		}
	}
}

// rowShapes gives the shape of a row of each tensor column, or nil unless the match is a table with rows.
// It ignores errors, since each shows when its own input is read.
func (o *Opener) rowShapes(ctx context.Context, m Match) map[typedColumn]tensor.Shape {
	if m.Path == storage.Standard || m.Set != nil {
		return nil
	}
	if entry, _, _ := o.Stores.Stat(ctx, m.Path); entry.Identity == "" {
		return nil // a pipe can be read only once
	}
	s, err := o.Open(ctx, &Input{Matches: []Match{m}})
	if err != nil {
		return nil
	}
	defer s.Close()
	file := s.Files[0]
	if file.Table == nil || file.Table.Rows.Count == 0 {
		return nil
	}
	shapes := map[typedColumn]tensor.Shape{}
	for _, t := range file.Tensors {
		if t.Column.Irregular == "" {
			shapes[typedColumn{t.Name, t.Column.Type}] = t.Shape[1:]
		}
	}
	return shapes
}

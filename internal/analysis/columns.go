package analysis

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// entry is one thing that an input holds: a tensor, or a column of a table that is none.
type entry struct {
	name   string
	tensor *lazy.Tensor // nil for a rider
	rider  *format.OtherColumn
	index  int // among the riders of its name
}

// entriesOf lists what to compare in a file. A struct that the other file has too is compared whole, and not by member.
func entriesOf(file, other *catalog.Contents) (entries []entry) {
	structs := map[string]bool{}
	for _, rider := range ridersOf(other) {
		structs[rider.Name] = true
	}
	counts := map[string]int{}
	for i, rider := range ridersOf(file) {
		if !rider.Covered || structs[rider.Name] {
			entries = append(entries, entry{name: rider.Name, rider: &file.Table.OtherColumns[i], index: counts[rider.Name]})
		}
		counts[rider.Name]++
	}
	tensors := make([]entry, 0, len(file.Tensors))
	for _, t := range file.Tensors {
		if c := t.Column; c == nil || c.Parent == "" || counts[c.Parent] == 0 || !structs[c.Parent] && c.Parent != c.Name {
			tensors = append(tensors, entry{name: t.Name, tensor: t})
		}
	}
	return append(tensors, entries...)
}

// ridersOf may be called on nil.
func ridersOf(file *catalog.Contents) []format.OtherColumn {
	if file == nil || file.Table == nil {
		return nil
	}
	return file.Table.OtherColumns
}

func classesOf(file *catalog.Contents, e entry) string {
	if file.Table == nil {
		return ""
	}
	return file.Table.Classes[e.name]
}

// optional reports a column, such as an id, that only another table must have.
func (e entry) optional() bool { return e.tensor == nil || e.tensor.NamedOnly() }

func (e entry) isTensor() bool { return e.tensor != nil && e.tensor.Irregular() == nil }

func (e entry) holdsIntegers() bool { return e.tensor.Type().IsInteger() && !e.tensor.Quantized() }

// isColumn reports that the table can give the entry's values as tokens.
func (e entry) isColumn() bool {
	return e.tensor == nil || e.tensor.Column != nil && e.tensor.Column.Parent == "" && !e.tensor.Quantized()
}

// whyNoTensor is empty for a tensor.
func (e entry) whyNoTensor() string {
	switch {
	case e.tensor == nil:
		return e.rider.Why
	case e.tensor.Column != nil:
		return e.tensor.Column.Irregular
	}
	return ""
}

func (e entry) side(file *catalog.Contents) *Side {
	side := &Side{File: file.Name, Name: e.name}
	switch {
	case e.isTensor():
		side.Type, side.Shape = e.tensor.Type(), e.tensor.Shape().Clone()
	case e.tensor != nil:
		side.ColumnType, side.Shape = e.tensor.Column.Type, e.tensor.Shape()[:min(1, len(e.tensor.Shape()))].Clone()
	default:
		side.ColumnType, side.Shape = e.rider.Type, tensor.Shape{file.Table.Rows.Count}
	}
	return side
}

func notCompared(column string) string {
	return fmt.Sprintf("column %q was not compared: the other input is no table, and has no such tensor", column)
}

// loneEntry finds a file's one tensor, whatever columns are beside it.
func loneEntry(entries []entry) int {
	isMain := func(e entry) bool { return !e.optional() }
	first := slices.IndexFunc(entries, isMain)
	if slices.ContainsFunc(entries[first+1:], isMain) {
		return missing
	}
	return first
}

// pairEntries goes by name, and then pairs a lone tensor with a lone tensor.
func pairEntries(a, b []entry) []pair {
	pairs, lone := pairUp(namesOf(a), namesOf(b), nil), pair{loneEntry(a), loneEntry(b)}
	inA, inB := slices.Index(pairs, pair{lone.a, missing}), slices.Index(pairs, pair{missing, lone.b})
	if inA < 0 || inB < 0 {
		return pairs
	}
	pairs[inA] = lone
	return slices.Delete(pairs, inB, inB+1)
}

func namesOf(entries []entry) []string {
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.name
	}
	return names
}

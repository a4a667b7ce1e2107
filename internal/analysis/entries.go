package analysis

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// entry is one thing to compare in an input: a tensor, or an other column (a table's column that is not a tensor).
type entry struct {
	name   string
	tensor *lazy.Tensor        // nil for an other column
	column *format.OtherColumn // nil for a tensor
	index  int                 // among the other columns of the same name
}

// entriesOf lists what to compare in a file. A struct column that the counterpart has too is compared as a whole, not
// member by member. The counterpart is the file on the other side, and may be nil.
func entriesOf(file, counterpart *catalog.Contents) (entries []entry) {
	structs := map[string]bool{}
	for _, column := range otherColumnsOf(counterpart) {
		structs[column.Name] = true
	}
	counts := map[string]int{}
	for i, column := range otherColumnsOf(file) {
		if !column.Covered || structs[column.Name] {
			entries = append(entries, entry{name: column.Name, column: &file.Table.OtherColumns[i], index: counts[column.Name]})
		}
		counts[column.Name]++
	}
	tensors := make([]entry, 0, len(file.Tensors))
	for _, t := range file.Tensors {
		if c := t.Column; c == nil || c.Parent == "" || counts[c.Parent] == 0 || !structs[c.Parent] && c.Parent != c.Name {
			tensors = append(tensors, entry{name: t.Name, tensor: t})
		}
	}
	return append(tensors, entries...)
}

// otherColumnsOf returns nil if file is nil or is not a table.
func otherColumnsOf(file *catalog.Contents) []format.OtherColumn {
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

// optional reports whether the entry is a column, such as an id, whose absence is a difference only if the other input
// is a table too.
func (e entry) optional() bool { return e.tensor == nil || e.tensor.NamedOnly() }

func (e entry) isTensor() bool { return e.tensor != nil && e.tensor.Irregular() == nil }

func (e entry) holdsIntegers() bool { return e.tensor.Type().IsInteger() && !e.tensor.Quantized() }

// isColumn reports whether the entry's values can be read from its table as tokens.
func (e entry) isColumn() bool {
	return e.tensor == nil || e.tensor.Column != nil && e.tensor.Column.Parent == "" && !e.tensor.Quantized()
}

// whyNoTensor says why the entry is not a tensor. It returns "" if it is one.
func (e entry) whyNoTensor() string {
	switch {
	case e.tensor == nil:
		return e.column.Why
	case e.tensor.Column != nil:
		return e.tensor.Column.Irregular
	}
	return ""
}

func (e entry) side(file *catalog.Contents) *Side {
	side := &Side{File: file.Name, Name: e.name}
	switch {
	case e.isTensor():
		side.Type = e.tensor.Type()
		side.Shape = e.tensor.Shape().Clone()
	case e.tensor != nil:
		side.ColumnType = e.tensor.Column.Type
		side.Shape = e.tensor.Shape()[:min(1, len(e.tensor.Shape()))].Clone()
	default:
		side.ColumnType = e.column.Type
		side.Shape = tensor.Shape{file.Table.Rows.Count}
	}
	return side
}

func notCompared(column string) string {
	return fmt.Sprintf("column %q was not compared: the other input is no table, and has no such tensor", column)
}

// onlyTensorEntry returns the index of the only entry that is not optional, or missing if there are none or several.
func onlyTensorEntry(entries []entry) int {
	isMain := func(e entry) bool { return !e.optional() }
	first := slices.IndexFunc(entries, isMain)
	if slices.ContainsFunc(entries[first+1:], isMain) {
		return missing
	}
	return first
}

// pairEntries pairs entries by name. If each side has only one tensor, those two pair up whatever their names.
func pairEntries(a, b []entry) []pair {
	pairs := pairUp(namesOf(a), namesOf(b), nil)
	only := pair{onlyTensorEntry(a), onlyTensorEntry(b)}
	inA := slices.Index(pairs, pair{only.a, missing})
	inB := slices.Index(pairs, pair{missing, only.b})
	if inA < 0 || inB < 0 {
		return pairs
	}
	pairs[inA] = only
	return slices.Delete(pairs, inB, inB+1)
}

func namesOf(entries []entry) []string {
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.name
	}
	return names
}

// Package tables is what the formats of tables share. They all describe their columns with Arrow schemas,
// so the rules that follow from a schema are written here once.
//
// A reader makes a Schema, and has Choose decide which columns are tensors. It then finds the values of each Candidate,
// and Choice.File puts the results together.
//
// A writer starts with NewPlan, which lists the columns to write and gives their schema. The tensors' values come from
// a format.Filler, and those of the other columns from the sources in Plan.Others.
package tables

import (
	"maps"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// otherColumnCost is about what the description of one of the other columns holds.
const otherColumnCost = 160

// File describes a table. It has a tensor for each of c.Candidates. The caller sets Native and Close.
func (c *Choice) File(source format.TableSource, tensors []*format.Tensor) (*format.File, error) {
	tensors, err := restoreQuantization(tensors)
	if err != nil {
		return nil, err
	}
	file := &format.File{
		Tensors: tensors,
		Table: &format.Table{
			Sources: []format.TableSource{source}, Rows: tensor.All(source.Rows()), OtherColumns: c.otherColumns, Classes: c.classesRead(),
		},
		Held: c.memory.Used + otherColumnCost*int64(len(c.otherColumns)),
	}
	c.addRangeIndex(file)
	metadata := c.schema.Metadata()
	for i, key := range metadata.Keys() {
		file.Metadata = append(file.Metadata, format.Pair{Key: key, Value: metadata.Values()[i]})
	}
	c.Candidates = nil // they may hold much, and the source keeps c for its Columns
	return file, nil
}

// Columns implements that method of format.TableSource.
func (c *Choice) Columns() []format.SourceColumn {
	columns := make([]format.SourceColumn, len(c.taken))
	for i, position := range c.taken {
		_, other := slices.BinarySearch(c.others, position)
		columns[i] = format.SourceColumn{Field: c.schema.Field(position), Position: position, Other: other}
	}
	return columns
}

// classesRead gives the class names of the columns that are read, or that have a member that is.
func (c *Choice) classesRead() map[string]string {
	read := map[string]bool{}
	for _, position := range c.taken {
		read[c.schema.Field(position).Name] = true
	}
	for _, candidate := range c.Candidates {
		read[candidate.role.Parent] = true
	}
	classes := maps.Clone(c.schema.classes)
	maps.DeleteFunc(classes, func(name, _ string) bool { return !read[name] })
	return classes
}

// addRangeIndex handles a pandas range index that has a name. It becomes a real column when metadata cannot represent it:
// in a join, in another format, or when a stage takes it.
func (c *Choice) addRangeIndex(file *format.File) {
	index := c.schema.rangeIndex
	if index == nil || c.schema.HasField(index.Name) || !c.options.Takes(index.Name) {
		return
	}
	if c.options.ScalarColumns || c.options.IndexColumn || c.isNamed(index.Name) {
		file.Tensors = append(file.Tensors, index.tensor(file.Table.Rows.Count, len(c.taken)+len(c.Candidates) > 0))
	} else {
		file.Table.RangeIndex = index.Name
	}
}

package analysis

import (
	"cmp"
	"context"
	"slices"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/chain"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/lazy"
)

// Description is what the headers of one input say.
type Description struct {
	File     string     `json:"file"`
	Format   job.Format `json:"format"`
	Bytes    int64      `json:"bytes"` // of its files; 0 for a pipe
	Tensors  []Tensor   `json:"tensors"`
	Columns  []Column   `json:"other_columns,omitempty"`
	Metadata []Entry    `json:"metadata,omitempty"`
}

// Tensor is a tensor's header, and its corners if those were asked for.
type Tensor struct {
	chain.State
	Chunking
	Values *Corners `json:"values,omitempty"`
	// NoValues says why the corners are left out.
	NoValues string `json:"no_values,omitempty"`
}

// Column is a column of a table that is not a tensor.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
	Why  string `json:"why,omitempty"` // why it is not a tensor
}

// Entry is one item of a file's metadata.
type Entry struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// InspectOptions asks for more than headers. Neither option verifies checksums.
type InspectOptions struct {
	Values bool // read each tensor's corners
	// Also, if set, is called with each input while it is open, from many goroutines.
	Also func(*catalog.Contents) error
}

// Inspect describes the inputs of a catalog from their headers.
// An input that cannot be read does not stop the others: its error is among the failures.
func Inspect(ctx context.Context, c *catalog.Catalog, options InspectOptions) (files []*Description, failures []error, err error) {
	var reading turns
	room := newAllowance(c)
	return eachFile(ctx, c, func(file *catalog.Contents) (*Description, error) {
		defer reading.take(file.Size > largeFile)()
		file.Session.Unchecked = true
		d := &Description{File: file.Name, Format: file.Format, Bytes: file.Size, Columns: columnsOf(file)}
		tensors := slices.DeleteFunc(slices.Clone(file.Tensors), func(t *lazy.Tensor) bool { return t.Irregular() != nil })
		d.Tensors = make([]Tensor, len(tensors))
		kept := 0
		for _, column := range d.Columns {
			kept += len(column.Name) + len(column.Type) + len(column.Why)
		}
		for _, item := range file.Metadata {
			d.Metadata = append(d.Metadata, Entry(item))
			kept += len(item.Key) + len(item.Value)
		}
		if err := cmp.Or(room.spendOn(file, 0), room.spend(kept)); err != nil {
			return nil, err
		}
		for i, t := range tensors {
			described := &d.Tensors[i]
			described.State = chain.StateOf(t)
			described.Shape = described.Shape.Clone()
			described.Chunking = chunkingOf(t)
			if options.Values {
				if err := described.readCorners(ctx, file.Session, t, room); err != nil {
					return nil, inTensor(file, t, err)
				}
			}
		}
		if options.Also != nil {
			return d, options.Also(file)
		}
		return d, nil
	})
}

// columnsOf lists the columns that are not tensors, whether because of their type or because of their values.
func columnsOf(file *catalog.Contents) (columns []Column) {
	for _, t := range file.Tensors {
		// Columns that share a name are all among the other columns, which are listed below.
		if c := t.Column; t.Irregular() != nil && c.Parent != c.Name {
			columns = append(columns, Column{Name: c.Name, Type: c.Type, Why: c.Irregular})
		}
	}
	for _, other := range otherColumnsOf(file) {
		columns = append(columns, Column{Name: other.Name, Type: other.Type, Why: other.Why})
	}
	if file.Table != nil && file.Table.RangeIndex != "" {
		const why = "it is a pandas index; to use it as a tensor, give its name under tensors or only"
		columns = append(columns, Column{Name: file.Table.RangeIndex, Type: "int64", Why: why})
	}
	return columns
}

// Package parquet reads and writes Parquet files, a page at a time.
//
// A file is row groups. A row group has a chunk for each leaf, which is a column of plain values at the bottom of any lists
// and structs. A chunk is pages, and may start with a dictionary. A page has entries, each with a repetition level (which
// list it continues) and a definition level (how far down it is not null), and a value for each entry that is defined in full.
//
// Reading starts with the footer (footer.go) and the schema (schema.go). Package tables decides which columns are tensors,
// and shape.go checks their levels. A tensor's pages are then decoded on demand (tensor.go, ragged.go).
// Other columns are read leaf by leaf (leaf_reader.go, replay.go), and become Arrow arrays (rows.go, assemble.go).
//
// Writing cuts the rows into groups (plan.go). Each chunk is copied as it is (copy.go), or filled with a tensor
// (write_tensor.go) or with Arrow arrays (shred.go). Its pages are compressed in the background (output.go).
//
// The definitions of the metadata and their Thrift encoding come from parquet-go. The Parquet packages of arrow-go
// would add half to the size of the program, and their start-up would slow every run.
package parquet

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"sort"
	"sync"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/store"
	arrowio "github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
)

const formatName = "parquet"

// A file starts and ends with its magic number.
const magic, encryptedMagic = "PAR1", "PARE"

// Format is Apache Parquet.
var Format = format.Format{
	Name:       formatName,
	Extensions: []string{".parquet", ".pq"},
	Tabular:    true,
	Sharded:    true,
	Indexed:    true,
	Sniff:      func(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) },
	Read:       read,
	Plan:       plan,
}

// The limits on what a file may declare. docs/parquet.md lists them.
const (
	maxFooterBytes = 256 << 20
	maxHeaderBytes = 16 << 20 // of a page, whose statistics may hold two whole values
	maxDepth       = 64       // of the schema, and of any Thrift value
)

// file is an open Parquet file. It is the Native of its format.File, and the format.TableSource of its other columns.
type file struct {
	name    string
	in      io.ReaderAt
	options format.ReadOptions
	memory  tables.Budget

	footerStart  int64
	schema       *tables.Schema
	columns      []*node
	leaves       []*leaf
	groups       []rowGroup // all but the empty ones
	rows         int64
	descriptions func() ([]tables.Description, error)
	*tables.Choice

	mu      sync.Mutex // guards closers, and what leaves remember for later readers
	closers []io.Closer
}

func read(ctx context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	options = options.WithDefaults()
	options.Memory = cmp.Or(options.Memory, tables.DefaultMemory)
	size, err := in.Size() // this spills a pipe whole, since the footer comes last
	if err != nil {
		return nil, err
	}
	f := &file{name: in.Name(), in: in, options: options, memory: tables.Budget{Limit: options.Memory}}
	if f.schema, err = f.readFooter(size); err != nil {
		return nil, err
	}
	if f.Choice, err = tables.Choose(f.schema, options, &f.memory); err != nil {
		return nil, err
	}
	tensors, err := f.findTensors(ctx)
	if err != nil {
		return nil, err
	}
	described, err := f.File(f, tensors)
	if err != nil {
		return nil, err
	}
	described.Native = f
	described.Close = f.close
	return described, nil
}

func (*file) FormatName() string { return formatName }
func (f *file) Name() string     { return f.name }
func (f *file) Rows() int64      { return f.rows }

// Descriptions implements tables.Described.
func (f *file) Descriptions() ([]tables.Description, error) { return f.descriptions() }

// Values implements format.TableSource.
func (f *file) Values(ctx context.Context, name string, index int) iter.Seq2[[]format.Token, error] {
	return arrowio.Values(ctx, f, name, index)
}

// groupOf gives the row group that holds a row.
func (f *file) groupOf(row int64) *rowGroup {
	return &f.groups[sort.Search(len(f.groups), func(i int) bool { return f.groups[i].end() > row })]
}

// largestValue is the most bytes that one value or row may take.
func (f *file) largestValue() int { return int(min(f.options.Memory, 1<<30)) }

// inLeaf says where an error arose. The file is named too, since a run may read it as one of a join.
func (f *file) inLeaf(l *leaf, err error) error {
	if err == nil {
		return nil
	}
	return errs.InFile(f.name, fmt.Errorf("column %q: %w", l.path[0], err))
}

// KeptScratch implements tables.RaggedSource.
func (f *file) KeptScratch() store.Scratch {
	scratch := f.options.Scratch.NewScratch()
	f.closeLater(scratch)
	return scratch
}

// closeLater closes something together with the file.
func (f *file) closeLater(c io.Closer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closers = append(f.closers, c)
}

func (f *file) close() error {
	for _, l := range f.leaves {
		f.park(l, nil)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.closers {
		_ = c.Close() // it was only read
	}
	f.closers = nil
	return nil
}

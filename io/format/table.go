package format

import (
	"context"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/tensor"
)

// Table describes what a columnar file holds besides its tensors. Its other columns, such as ids and text,
// go through no stage: a writer copies them from the Sources, and picks the same rows as the tensors have.
type Table struct {
	// Sources hold the rows of the table, one after another. A join appends the sources of each file.
	Sources []TableSource
	// Rows picks the rows to write, counted over all the Sources. It has already been applied to the tensors.
	Rows tensor.Range
	// OtherColumns lists the columns that are not tensors.
	OtherColumns []OtherColumn
	// Classes has the class names of each column of labels. Two files' labels mean the same only if these are equal.
	Classes map[string]string
	// RangeIndex names a pandas index that is described in the metadata, and is neither stored nor among the tensors.
	RangeIndex string
	// Renumbered is set if the rows of the Sources are no longer those of the input in their order, as after a shuffle.
	Renumbered bool
	// Memo, if set, is shared by the pieces of a split, which differ only in Rows. A writer caches there what it derives
	// from Sources and OtherColumns. Deriving it for each piece would take time in proportion to pieces times sources.
	Memo *Native
}

// TableSource gives the columns of one file in a form that any writer can use: arrow-go's in-memory arrays.
// A writer that recognizes a source of its own format may copy the stored bytes instead.
type TableSource interface {
	// Name is what messages call the source.
	Name() string
	// Rows counts the source's rows.
	Rows() int64
	// Columns lists the columns that ReadOptions.Take picks, tensors included, in the order of the file.
	Columns() []SourceColumn
	// OpenColumns starts to read the columns at some positions. Several readers may be open at once.
	OpenColumns(positions []int) (ColumnReader, error)
	// Values gives the values of a column in order, as batches of tokens. A batch is valid until the next one.
	// If several columns have the name, index chooses among them. Only one column of a source is read at a time.
	// A source may leave this to Values in io/arrow, which works through OpenColumns.
	Values(ctx context.Context, name string, index int) iter.Seq2[[]Token, error]
}

// SourceColumn is a column of a TableSource.
type SourceColumn struct {
	Field    arrow.Field
	Position int // among all the columns of the file
	// Other is set if the reader listed the column in Table.OtherColumns.
	Other bool
}

// ColumnReader reads rows of some columns. It serves one goroutine.
type ColumnReader interface {
	// Read gives some rows, in the order of the range, whose step may be negative. The caller releases the batch.
	//
	// If the rows take much more than limit bytes, Read gives only the first of them, and always at least one.
	// A writer may read everything twice, first to plan and then to write, so Read must be repeatable:
	// asked for exactly the rows that it gave before, with the same limit, it gives them all again.
	//
	// A dictionary-encoded column has the same dictionary in every batch, even in the batch for an empty range.
	// A file whose dictionaries vary either merges them, or lists a source for each stretch of rows that shares one.
	Read(ctx context.Context, rows tensor.Range, limit int64) (arrow.RecordBatch, error)
	Close() error
}

// OtherColumn is a column that is not a tensor. A writer of tables copies it.
type OtherColumn struct {
	Name, Type string
	Why        string // why it is not a tensor, as in "its values are not numbers"
	NewName    string // if set, the name to write it under
	// Covered is set for a struct whose members are all tensors, so that no value is lost if the struct is left out.
	Covered bool
}

// Column says how a table stores a tensor. Apart from Irregular, it follows from the schema alone,
// so that all the files of a dataset are treated alike.
type Column struct {
	Name, Type string // as in the file
	// Parent names the struct that the tensor is a member of.
	// It equals Name if several columns share that name. Those are all OtherColumns,
	// and one tensor without data represents them, so that a stage that would take them can be refused.
	Parent string
	// NamedOnly is set for a column, such as an id, that a stage takes only if the user gives that stage its exact name.
	NamedOnly bool
	// RowShape is the shape of a row as far as the schema fixes it, with -1 for the length of any other list.
	RowShape tensor.Shape
	// Irregular, if set, says why the values do not form a tensor, as in "row 7 is null". The tensor then has no Data.
	Irregular string
	// Ragged is set if Irregular is, unless one tensor stands for several columns. It finds the values of the column,
	// which takes a pass over its rows. It fails with ErrTooIrregular, wrapped, if they do not fit the type Ragged.
	Ragged func(ctx context.Context) (*Ragged, error)
	// RaggedWithNaN is set too for lists of floats. It is slower, and gives NaN for each float that is null.
	RaggedWithNaN func(ctx context.Context) (*Ragged, error)
}

// Token is one step in a walk over a column's values. Tokens do not depend on how the values are encoded,
// so diff can compare a dictionary with plain strings, or a list with a list view.
type Token struct {
	Kind   TokenKind
	Type   *tensor.Type
	Length int64
	Data   []byte
}

// TokenKind says what a Token holds.
type TokenKind uint8

// The kinds of Token. Consecutive numbers in a list may come in one token or in several.
const (
	TokenNull    TokenKind = iota
	TokenNumbers           // Data holds up to TokenBytes of elements of Type, little-endian
	TokenList              // Length values follow: the items of a list, or the members of a struct
	TokenText              // Data holds up to TokenBytes of a string of Length bytes; more such tokens hold the rest
	TokenLabel             // Data says what the next value is: a member's name, or a type such as a time and its unit
	TokenRowEnd
)

// TokenBytes is the most data that one Token holds. Every token of a long string but the last holds exactly this much.
const TokenBytes = 4096

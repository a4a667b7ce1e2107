package format

import (
	"context"
	"iter"

	"github.com/tproc/tproc/tensor"
)

// Table is the part of a columnar file that is not tensors.
type Table struct {
	// Parts are the files whose rows, one after another, make up the table. Joining appends to it.
	Parts []TablePart
	// Rows picks the rows to write from all the parts. It has been applied to the tensors already.
	Rows tensor.Range
	// OtherColumns describes the columns that are not tensors.
	OtherColumns []OtherColumn
	// Classes has the class names of each column of labels. The numbers mean nothing without them.
	Classes map[string]string
	// RangeIndex names a pandas index that only the metadata holds, if there is one that is not among the tensors.
	RangeIndex string
	// Memo, if set, is shared by the pieces of a split table, which differ only in Rows. A writer keeps there what it
	// has worked out of Parts and OtherColumns, since doing that for each piece would take the square of their number.
	Memo *Native
}

// TablePart is one file of a Table.
type TablePart interface {
	Native
	// Values gives a column's values in order, a batch of tokens at a time. A batch holds until the next.
	// Of the columns that have the name, it takes the one at this index. One column of a part is read at a time.
	Values(ctx context.Context, name string, index int) iter.Seq2[[]Token, error]
}

// OtherColumn is a column that is copied row by row.
type OtherColumn struct {
	Name, Type string
	Why        string // what makes it no tensor, as in "its values are not numbers"
	NewName    string // if set, the name to write it under
	// Covered is set for a struct whose members are all among the tensors, so that those hold all its values.
	Covered bool
}

// Column says how a table holds a tensor. Apart from Irregular, it follows from the schema alone,
// so that all the files of a dataset are treated alike.
type Column struct {
	Name, Type string // as in the file
	// Parent names the struct that the tensor is a member of. It equals Name where several columns have that name:
	// they are all OtherColumns, and one tensor without data stands for them.
	Parent string
	// NamedOnly is set for a column, such as an id, that a stage takes only if the user names it for that stage.
	NamedOnly bool
	// Irregular, if set, says why the values make no tensor, as in "row 7 is null". The tensor then has no Data.
	Irregular string
}

// Token is one step of a column's values, in a form that does not depend on how they are encoded.
type Token struct {
	Kind   TokenKind
	Type   *tensor.Type
	Length int64
	Data   []byte
}

// TokenKind says what a Token holds.
type TokenKind uint8

// The kinds of Token. Neighbouring numbers in a list may share a token, or not.
const (
	TokenNull    TokenKind = iota
	TokenNumbers           // Data holds up to TokenBytes of elements of Type, little-endian
	TokenList              // Length values follow: the items of a list, or the members of a struct
	TokenText              // Data holds up to TokenBytes of a string of Length bytes; more such tokens hold the rest
	TokenLabel             // Data says what the next value is: a member's name, or a type such as a time and its unit
	TokenRowEnd
)

// TokenBytes is how much of a string each Token but its last holds.
const TokenBytes = 4096

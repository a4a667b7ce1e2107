package tables

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/tensor"
)

// DefaultMemory is the budget when the options give none.
const DefaultMemory = 1 << 30

// FieldCost is a generous measure of the memory that one field takes, in arrow-go's schema and in ours.
const FieldCost = 1024

// TheSchema names what the budget is spent on.
const TheSchema = "the schema"

// ErrTooLarge refuses a table whose offsets could overflow.
var ErrTooLarge = errors.New("the table is past the limit of 4 PiB")

// AddCounts adds two counts of rows, elements or bytes. It keeps them small enough that later arithmetic cannot overflow.
func AddCounts(a, b int64) (int64, error) {
	if a+b > tensor.MaxBytes {
		return 0, ErrTooLarge
	}
	return a + b, nil
}

// Budget counts the memory that the description of a file, or the plan of an output, holds.
type Budget struct{ Used, Limit int64 }

// Spend counts size more bytes. If that passes the limit, the error names what needed them.
func (b *Budget) Spend(size int64, what string) error {
	b.Used += size
	if b.Used > b.Limit {
		return fmt.Errorf("%s needs at least %d MiB and the budget leaves it %d MiB; raise memory", what, b.Used>>20+1, b.Limit>>20)
	}
	return nil
}

// Refund counts size fewer bytes.
func (b *Budget) Refund(size int64) { b.Used -= size }

// Damaged reports a file that breaks the specification.
func Damaged(message string, args ...any) error {
	return fmt.Errorf("the file is damaged: "+message, args...)
}

// InnermostLists counts the empty lists of a shape: the product of the extents before the first 0.
func InnermostLists(shape tensor.Shape) int64 {
	if zero := slices.Index(shape, 0); zero >= 0 {
		return shape[:zero].Count()
	}
	return shape.Count()
}

package analysis

import (
	"errors"
	"sync/atomic"

	"github.com/tproc/tproc/internal/catalog"
)

// ErrTooMany reports that the results would not fit in the memory budget.
var ErrTooMany = errors.New("the results for so many tensors do not fit in memory; raise memory, or take fewer files or tensors")

// resultBytes is the memory charged for one result and its table row, not counting names, bins and values.
const resultBytes = 1024

// allowance is the memory left for results, which are kept until all inputs are read.
type allowance struct{ left atomic.Int64 }

func newAllowance(c *catalog.Catalog) *allowance {
	a := &allowance{}
	a.left.Store(c.Spare())
	return a
}

func (a *allowance) spend(bytes int) error {
	if a.left.Add(-int64(bytes)) < 0 {
		return ErrTooMany
	}
	return nil
}

// spendOn charges for one result per tensor of a file, with extraEach more bytes for each.
func (a *allowance) spendOn(file *catalog.Contents, extraEach int) error {
	bytes := 0
	for _, t := range file.Tensors {
		bytes += resultBytes + extraEach + 2*(len(file.Name)+len(t.Name))
	}
	return a.spend(bytes)
}

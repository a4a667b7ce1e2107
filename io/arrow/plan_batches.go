package arrow

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// This file cuts an output's rows into batches.

// The sizes of batches do not depend on the budget, so that the output does not.
const (
	plainBatchBytes      = 16 << 20
	compressedBatchBytes = 2 << 20 // smaller, because each compressor holds a whole batch
	maxBatchRows         = 1 << 20
)

// batchTarget gives the size to aim for. A wide table gets larger batches, so that each buffer is still worth a write.
func (p *tablePlan) batchTarget() int64 {
	if p.codec != uncompressed {
		return compressedBatchBytes
	}
	return min(max(plainBatchBytes, int64(len(p.Outputs))<<18), 8*plainBatchBytes)
}

// cutBatches chooses the batches, and visits each. The tensors' size for each row is known, and bounds the rows of a batch.
// That of the other columns is not, so each batch is sized by the one before it.
func (p *tablePlan) cutBatches(ctx context.Context, cursor *rowCursor, memory *tables.Budget, visit func(*body) error) error {
	const what = "the list of batches to write"
	const entryCost = 96 // for a batch, and for each tensor in it
	target := p.batchTarget()
	rowBytes, batchCost := int64(0), int64(entryCost)
	for _, o := range p.Outputs {
		if o.Tensor == nil || p.Rows == 0 {
			continue
		}
		var err error
		if rowBytes, err = tables.AddCounts(rowBytes, o.Tensor.Bytes()/p.Rows); err != nil {
			return err
		}
		batchCost += entryCost
	}
	mostRows := min(maxBatchRows, max(1, target/max(1, rowBytes)))
	// Paying for the fewest possible batches now refuses an enormous output before the loop spends time on it.
	prepaid := p.Rows / mostRows
	if err := memory.Spend(min(prepaid, math.MaxInt64/2/batchCost)*batchCost, what); err != nil {
		return err
	}
	for first, count := int64(0), mostRows; first < p.Rows; {
		b, err := p.fittingBody(ctx, cursor, first, min(count, p.Rows-first), target)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		prepaid--
		if prepaid < 0 {
			if err := memory.Spend(batchCost, what); err != nil {
				return err
			}
		}
		if err := visit(b); err != nil {
			return err
		}
		first += b.rows
		count = min(mostRows, b.rowsFor(target))
	}
	return nil
}

// rowsFor estimates how many rows like those of b take size bytes.
func (b *body) rowsFor(size int64) int64 { return max(1, b.rows*size/max(1, b.size)) }

// fittingBody describes a batch of up to count rows. Unless it has only one, it is at most an eighth larger than target.
func (p *tablePlan) fittingBody(ctx context.Context, cursor *rowCursor, first, count, target int64) (*body, error) {
	for {
		b, err := p.body(ctx, cursor, first, count)
		switch {
		case errors.Is(err, errBatchTooLarge) && count > 1:
			count /= 2
		case err != nil:
			return nil, err
		case b.rows > 1 && b.size-target > target/8:
			count = b.rowsFor(target)
		default:
			return b, nil
		}
	}
}

// body describes a batch of up to count rows, from first on. It has fewer if they lie in too many input batches.
func (p *tablePlan) body(ctx context.Context, cursor *rowCursor, first, count int64) (b *body, err error) {
	b = &body{firstRow: first, rows: count}
	var list []batchRows
	if len(p.others.Fields) > 0 {
		if list, b.rows, err = cursor.find(ctx, first, count); err != nil {
			return nil, err
		}
	}
	for i, o := range p.Outputs {
		if o.Tensor == nil {
			err = cursor.addColumn(b, p.layouts[i], columnSpans(list, o.Other))
		} else {
			err = b.addTensor(ctx, p.layouts[i], o)
		}
		if err != nil {
			return nil, err
		}
	}
	if b.size > tensor.MaxBytes {
		return nil, tables.ErrTooLarge
	}
	return b, nil
}

var errInputChanged = errors.New("an input changed while it was being read")

// eachBody visits the dictionaries, and then the batches.
func (p *tablePlan) eachBody(ctx context.Context, visit func(*body) error) error {
	cursor := p.newCursor()
	defer cursor.close()
	// measure has paid for the dictionaries, but not kept them.
	if err := p.eachDictionary(ctx, cursor, &tables.Budget{Limit: p.memory.Limit}, visit); err != nil {
		return err
	}
	if !p.isCut {
		return p.cutBatches(ctx, cursor, new(p.memory), visit)
	}
	first := int64(0)
	for _, end := range p.batchEnds {
		if err := ctx.Err(); err != nil {
			return err
		}
		b, err := p.body(ctx, cursor, first, end-first)
		if err != nil {
			return err
		}
		if b.rows != end-first {
			return errInputChanged
		}
		if err := visit(b); err != nil {
			return err
		}
		first = end
	}
	return nil
}

package arrow

import (
	"context"
	"encoding/binary"
	"math"
)

// firstNull gives the index in a span, whose step is 1, of its first null. It gives the span's count if there is none.
// A failed read counts as a null.
func (c *pageCache) firstNull(s span) int64 {
	if s.nulls == 0 {
		return s.count
	}
	for i := int64(0); i < s.count; {
		if at := s.start + i; at%8 == 0 && s.count-i >= 64 {
			data := c.view(s.validity(), at/8, (s.count-i)/8)
			for ; len(data) >= 8 && binary.LittleEndian.Uint64(data) == math.MaxUint64; data = data[8:] {
				i += 64
			}
			if s.start+i > at {
				continue
			}
		}
		if c.isNull(s.array, s.start+i) {
			return i
		}
		i++
	}
	return s.count
}

// eachBatchOf visits one column of every batch that has rows.
func (f *ipcFile) eachBatchOf(ctx context.Context, r *messageReader, position int, visit func(column *array, firstRow int64) error) error {
	for i, entry := range f.batches {
		if err := ctx.Err(); err != nil {
			return err
		}
		m, err := r.batchMessage(f, entry.offset)
		if err != nil {
			return err
		}
		column, err := parseColumn(f, m, position)
		if err != nil {
			return err
		}
		end := f.rows
		if i+1 < len(f.batches) {
			end = f.batches[i+1].firstRow
		}
		if column.length != end-entry.firstRow {
			return f.changedError()
		}
		if err := visit(column, entry.firstRow); err != nil {
			return err
		}
	}
	return nil
}

package parquet

import (
	"bytes"
	"slices"

	"github.com/tproc/tproc/tensor"
)

// leafRows is the entries and values that a leaf has in some rows.
type leafRows struct {
	reps, defs []uint8
	values     values
	count      int   // of the values
	nullBytes  int64 // what the other entries may take in Arrow arrays
}

// size is about what the rows take, here or in Arrow arrays.
func (r *leafRows) size() int64 {
	return int64(2*len(r.defs)+len(r.values.data)+4*len(r.values.ends)) + r.nullBytes
}

// resize makes room for some entries, values and bytes of values.
func (r *leafRows) resize(entries, count, size int, l *leaf) {
	r.reps = slices.Grow(r.reps[:0], entries)[:entries]
	r.defs = slices.Grow(r.defs[:0], entries)[:entries]
	r.values.data = slices.Grow(r.values.data[:0], size)[:size]
	if l.width == 0 {
		r.values.ends = slices.Grow(r.values.ends[:0], count)[:count]
	}
	r.count, r.nullBytes = count, 0
}

// parts gives the memory that holds the rows.
func (r *leafRows) parts() [][]byte {
	return [][]byte{r.reps, r.defs, r.values.data, tensor.AsBytes(r.values.ends)}
}

// place is the first entry and the first value of a row in a leafRows.
type place struct{ entry, value int }

// starts appends the place of each row, and that of their end.
func (r *leafRows) starts(l *leaf, places []place) []place {
	var at place
	for at.entry < len(r.reps) {
		places = append(places, at)
		end := len(r.reps)
		if toNextRow := bytes.IndexByte(r.reps[at.entry+1:], 0); toNextRow >= 0 {
			end = at.entry + 1 + toNextRow
		}
		at = place{end, at.value + bytes.Count(r.defs[at.entry:end], []byte{l.def})}
	}
	return append(places, at)
}

// add appends the rows that lie between two places of other.
func (r *leafRows) add(other *leafRows, l *leaf, start, end place) {
	r.reps = append(r.reps, other.reps[start.entry:end.entry]...)
	r.defs = append(r.defs, other.defs[start.entry:end.entry]...)
	from, to := other.values.bounds(start.value, end.value, l.width)
	for i := start.value; l.width == 0 && i < end.value; i++ {
		r.values.ends = append(r.values.ends, other.values.ends[i]+int32(len(r.values.data)-from))
	}
	r.values.data = append(r.values.data, other.values.data[from:to]...)
	count := end.value - start.value
	r.count += count
	r.nullBytes += int64(end.entry-start.entry-count) * l.nullBytes
}

// reversed gives the rows in the opposite order.
func (r *leafRows) reversed(l *leaf) leafRows {
	turned := leafRows{values: values{data: make([]byte, 0, len(r.values.data))}}
	starts := r.starts(l, nil)
	for i := len(starts) - 1; i > 0; i-- {
		turned.add(r, l, starts[i-1], starts[i])
	}
	return turned
}

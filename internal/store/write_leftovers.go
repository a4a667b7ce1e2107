package store

import "bytes"

// A part of a page cannot be written directly. Writing it through the page cache is slow too: it waits for all the
// file's direct writes, and becomes a request of its own. So it is kept, and goes back into its buffer when that is next
// used. A transpose that writes a piece of every row leaves two such ends for each row.

// leftover is bytes of a write buffer, from start on.
type leftover struct {
	start int64
	data  []byte
}

// leftoverOverhead is roughly the heap that a leftover takes besides its bytes.
const leftoverOverhead = 128

// keepLeftover reports whether it kept a range. It is called with the pool's mutex held, as is takeLeftovers.
func (b *writeBuffer) keepLeftover(r filledRange) bool {
	pool := b.file.pool
	cost := r.length() + leftoverOverhead
	if r.length() >= Alignment || cost > pool.leftoverRoom {
		return false
	}
	pool.leftoverRoom -= cost
	b.file.leftovers[b.offset] = append(b.file.leftovers[b.offset], leftover{r.start, bytes.Clone(b.data[r.start:r.end])})
	return true
}

// takeLeftovers removes those of the buffer at an offset. They are in order, and none touches another.
func (f *writeBehind) takeLeftovers(offset int64) []leftover {
	taken := f.leftovers[offset]
	delete(f.leftovers, offset)
	for _, l := range taken {
		f.pool.leftoverRoom += int64(len(l.data)) + leftoverOverhead
	}
	return taken
}

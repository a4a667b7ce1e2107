package engine

import (
	"math/bits"

	"github.com/tproc/tproc/internal/store"
)

// outbox is a write buffer. It joins a worker's consecutive results into writes that end on aligned blocks of the file.
// The page cache takes such writes in large pages, up to a third faster, and they are short enough to stay in the CPU's
// cache.
type outbox struct {
	to     *sink
	block  int64
	bytes  []byte // at the start of the arena
	offset int64  // of the bytes, in the array
}

const maxOutboxBlock = 512 << 10

// outboxBlock is the length to which writes are aligned: a power of two, and at most a quarter of an arena.
func (e *Engine) outboxBlock() int64 {
	return min(maxOutboxBlock, int64(1)<<(bits.Len64(uint64(e.arenaSize))-3))
}

// outboxBytes is the memory that an outbox takes for runs of up to longest bytes.
func outboxBytes(block, longest int64) int64 { return roundUpToCacheLine(block+longest) + stagger }

func (w *worker) openOutbox(to *sink, block, longest int64) {
	w.outbox = outbox{to: to, block: block, bytes: w.arena[:0:outboxBytes(block, longest)]}
}

func (w *worker) closeOutbox() { w.outbox = outbox{} }

// extendOutbox gives the memory in which to compute a run of the array. It first writes out the buffered bytes, unless the
// run directly follows them.
func (w *worker) extendOutbox(offset, length int64) (room []byte, err error) {
	o := &w.outbox
	if offset != o.offset+int64(len(o.bytes)) {
		err = w.sendOutbox(true)
		o.offset = offset
	}
	buffered := int64(len(o.bytes))
	o.bytes = o.bytes[:buffered+length]
	return o.bytes[buffered : buffered+length : buffered+length], err
}

// sendOutbox writes the buffered bytes up to the last block boundary, or with flush all of them.
func (w *worker) sendOutbox(flush bool) error {
	o := &w.outbox
	ready := int64(len(o.bytes))
	if !flush {
		_, last, _ := store.Place(o.to.At, o.offset+ready-1, 1)
		ready -= (last + 1) % o.block
	}
	if ready <= 0 {
		return nil
	}
	err := o.to.put(w, o.bytes[:ready], o.offset)
	o.bytes = o.bytes[:copy(o.bytes, o.bytes[ready:])]
	o.offset = o.offset + ready
	return err
}

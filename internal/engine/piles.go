package engine

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels/rows"
)

// pileWriter collects the records of a range of buckets, and writes those of each a block at a time.
type pileWriter struct {
	to    *buckets
	piles []pile // one for each bucket
	block int    // the length of a write

	// If disk is set, a full pile is written from its own memory in the background, and goes on in a spare buffer.
	disk    store.DiskScratch
	spares  chan []byte
	writing sync.WaitGroup
	failure atomic.Pointer[error]
}

// pile is the records of a bucket that wait to be written.
type pile struct {
	mu      sync.Mutex
	records []byte // it has room for a block and one more record
	offset  int64  // in the file
	due     int    // the length of its next write
}

// newPileWriter divides memory, which is aligned for direct I/O, among the buckets [first, end).
func newPileWriter(to *buckets, first, end int, memory []byte) *pileWriter {
	const longestCachedWrite, longestDirectWrite = 64 << 10, 1 << 20
	const leastSpares, mostSpares = 8, 32 // short writes need many in flight to keep a disk busy
	w := &pileWriter{to: to, piles: make([]pile, end-first)}
	spares := int64(min(max(leastSpares, len(w.piles)/8), mostSpares))
	slack := store.AlignUp(to.recordBytes())
	block := min(store.AlignDown(int64(len(memory))/(int64(len(w.piles))+spares))-slack, longestDirectWrite)
	if disk, ok := to.file.(store.DiskScratch); ok && block >= store.Alignment {
		w.disk, w.spares = disk, make(chan []byte, spares)
	} else {
		slack = to.recordBytes() + cacheLine // which also puts the piles in different cache sets
		block = min(int64(len(memory)/len(w.piles))-slack, longestCachedWrite)
		block = cmp.Or(store.AlignDown(block), block)
	}
	w.block = int(block)
	buffer := func(i int) []byte { return memory[int64(i)*(block+slack):][: 0 : block+slack] }
	for i := range w.piles {
		w.piles[i].records, w.piles[i].offset = buffer(i), to.offset(first+i)
		// The piles grow at the same rate. With first writes of one length they would all be full at once, again and again.
		w.piles[i].due = int(min(block, store.AlignUp(block*int64(i)/int64(len(w.piles))+1)))
	}
	for i := range cap(w.spares) {
		w.spares <- buffer(len(w.piles) + i)
	}
	return w
}

// add makes a record of each entry, whose row lies in data.
func (w *pileWriter) add(p *pile, entries []rows.Entry, data []byte) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	size := int(w.to.recordBytes())
	for len(entries) > 0 {
		filled := len(p.records)
		count := min(len(entries), (p.due-filled+size-1)/size)
		p.records = p.records[:filled+count*size]
		rows.Pack(p.records[filled:], data, entries[:count], int(w.to.rowBytes))
		entries = entries[count:]
		for len(p.records) >= p.due {
			if err := w.write(p, p.due); err != nil {
				return err
			}
			p.due = w.block
		}
	}
	return nil
}

// write moves the first bytes of a pile to the file. It may report the failure of an earlier write.
func (w *pileWriter) write(p *pile, bytes int) error {
	if bytes == 0 {
		return nil
	}
	full, offset := p.records, p.offset
	p.offset += int64(bytes)
	if w.disk == nil {
		_, err := w.to.file.WriteAt(full[:bytes], offset)
		p.records = full[:copy(full, full[bytes:])]
		return err
	}
	p.records = append(<-w.spares, full[bytes:]...)
	w.writing.Go(func() {
		// The last write of a bucket fills its page, which no other bucket shares.
		if err := w.disk.WriteDirect(full[:store.AlignUp(int64(bytes))], offset); err != nil {
			w.failure.CompareAndSwap(nil, &err)
		}
		w.spares <- full[:0]
	})
	return w.failed()
}

func (w *pileWriter) failed() error {
	if err := w.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// close writes what is left, unless dealing has ended with an error. It returns once the memory is no longer in use.
func (w *pileWriter) close(err error) error {
	for i := 0; i < len(w.piles) && err == nil; i++ {
		err = w.write(&w.piles[i], len(w.piles[i].records))
	}
	w.writing.Wait()
	return cmp.Or(err, w.failed())
}

package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/kernels/rows"
	"github.com/tproc/tproc/tensor"
)

// bucketWindow holds a few buckets of a take in memory, with their rows in order. It sorts the next ones ahead of the
// workers. It is only a cache: a bucket that is asked for again is sorted again.
type bucketWindow struct {
	*buckets
	engine    *Engine
	shape     tensor.Shape // of the take
	sort      func(*sortedBucket) error
	buffers   chan []byte // for reading records
	partBytes int64       // how many bytes of records a buffer takes
	readers   int         // how many goroutines sort one bucket
	sorting   sync.WaitGroup

	mu        sync.Mutex
	changed   sync.Cond
	slots     []sortedBucket
	next, end int             // the buckets that are yet to be sorted ahead
	reached   map[*worker]int // the first bucket of each worker's latest read
}

// sortedBucket is the memory of one bucket after another.
type sortedBucket struct {
	rows  []byte
	index int // -1 at first
	users int // counting the goroutine that sorts it
	ready bool
	err   error
}

// windowBytes is the memory for sorted buckets. The rest of the slabs is for reading records.
func (e *Engine) windowBytes() int64 { return e.slabs.size * 3 / 4 }

// openWindow divides all of the slab memory. The caller closes the window.
func (u takeUse) openWindow(ctx context.Context, e *Engine, memory []byte) {
	b := u.buckets
	w := &bucketWindow{buckets: b, engine: e, shape: u.shape, end: b.holding(u.wanted.end-1) + 1, reached: map[*worker]int{}}
	w.changed.L = &w.mu
	w.sort = func(slot *sortedBucket) error { return w.sortBucket(ctx, slot) }
	bucketBytes := b.length(0) * b.rowBytes
	for range max(1, min(e.windowBytes()/bucketBytes, int64(e.Threads())+2)) {
		w.slots = append(w.slots, sortedBucket{rows: memory[:bucketBytes], index: -1})
		memory = memory[bucketBytes:]
	}

	buffers, bufferBytes := int64(e.Threads()), int64(256<<10)
	if b.onDisk {
		buffers, bufferBytes = max(buffers, maxRequests/2), requestBytes
	}
	memory = memory[-addressOf(memory)%uintptr(store.Alignment):]
	least := store.AlignUp(b.recordBytes()) + 2*store.Alignment
	bufferBytes = max(least, store.AlignDown(min(bufferBytes, int64(len(memory))/buffers)))
	buffers = min(buffers, int64(len(memory))/bufferBytes)
	w.partBytes = (bufferBytes - 2*store.Alignment) / b.recordBytes() * b.recordBytes()
	w.buffers = make(chan []byte, buffers)
	for i := range buffers {
		w.buffers <- memory[i*bufferBytes:][:bufferBytes]
	}
	// Cores that write short rows to the same cache lines slow each other down, so each has its own bucket if there are enough.
	w.readers = int(buffers)
	if len(w.slots) > e.Threads() && (!b.onDisk || b.rowBytes < cacheLine) {
		w.readers = 1
	}
	u.window = w
}

func (t *takenRows) closeWindow() {
	t.window.sorting.Wait()
	t.window = nil
}

// sortBucket reads a bucket's records, and puts each row in its place.
func (b *bucketWindow) sortBucket(ctx context.Context, slot *sortedBucket) error {
	partBytes := b.partBytes
	bytes := b.length(slot.index) * b.recordBytes()
	b.engine.read.Add(bytes)
	return parallel.ForEach(ctx, int(tensor.CeilDiv(bytes, partBytes)), b.readers, func(part int) error {
		buffer := <-b.buffers
		defer func() { b.buffers <- buffer }()
		start := int64(part) * partBytes
		offset := b.offset(slot.index) + start
		r, _ := place(request{from: b.file, direct: b.onDisk, offset: offset, need: int(min(partBytes, bytes-start))}, buffer)
		err := r.run()
		if err == nil {
			rows.Place(slot.rows, r.buffer[offset-r.offset:r.need], uint32(b.firstKey(slot.index)), int(b.rowBytes))
		}
		return err
	})
}

// read copies a box of the take into result.
func (b *bucketWindow) read(w *worker, box Box, result tensor.View) error {
	first, last := b.holding(box.Start[0]), b.holding(box.along(0).end-1)
	for i := first; i <= last; i++ {
		slot := b.acquire(w, first, i)
		err := slot.err
		if err == nil {
			held := Box{w.ints(len(b.shape)), w.copyOf(b.shape)}
			held.Start[0], held.Shape[0] = b.firstKey(i), b.length(i)
			shared := w.intersection(box, held)
			layout.Copy(box.within(result, shared), held.within(w.viewOf(slot.rows, held.Shape, result.Size), shared))
		}
		b.release(slot)
		if err != nil {
			return err
		}
	}
	return nil
}

// acquire waits for a bucket, for a worker that needs none before the bucket reached.
func (b *bucketWindow) acquire(w *worker, reached, index int) *sortedBucket {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reached[w] = reached
	slot := b.find(index)
	for slot == nil {
		if slot = b.unused(index); slot != nil {
			b.start(slot, index)
		} else {
			b.changed.Wait()
			slot = b.find(index)
		}
	}
	slot.users++
	b.sortAhead()
	for !slot.ready {
		b.changed.Wait()
	}
	return slot
}

func (b *bucketWindow) release(slot *sortedBucket) {
	b.mu.Lock()
	defer b.mu.Unlock()
	slot.users--
	if slot.users == 0 {
		b.changed.Broadcast()
	}
}

func (b *bucketWindow) find(index int) *sortedBucket {
	if i := slices.IndexFunc(b.slots, func(slot sortedBucket) bool { return slot.index == index }); i >= 0 {
		return &b.slots[i]
	}
	return nil
}

// unused gives the slot without users that is empty, or else farthest from a bucket. It is nil if all are in use.
func (b *bucketWindow) unused(index int) (best *sortedBucket) {
	for i := range b.slots {
		switch slot := &b.slots[i]; {
		case slot.users > 0:
		case slot.index < 0:
			return slot
		case best == nil || abs(int64(slot.index-index)) > abs(int64(best.index-index)):
			best = slot
		}
	}
	return best
}

// sortAhead starts on the next buckets, in the slots that every worker has passed.
func (b *bucketWindow) sortAhead() {
	needed := b.end
	for _, reached := range b.reached {
		needed = min(needed, reached)
	}
	for i := range b.slots {
		if slot := &b.slots[i]; b.next < b.end && slot.users == 0 && slot.index < needed {
			b.start(slot, b.next)
		}
	}
}

// start is called with the mutex held.
func (b *bucketWindow) start(slot *sortedBucket, index int) {
	*slot = sortedBucket{rows: slot.rows, index: index, users: 1}
	b.next = max(b.next, index+1)
	b.sorting.Go(func() {
		err := b.sort(slot)
		b.mu.Lock()
		defer b.mu.Unlock()
		slot.err, slot.ready = err, true
		slot.users--
		b.changed.Broadcast()
	})
}

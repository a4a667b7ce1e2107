package store

import (
	"container/list"
	"io"
	"sync"
)

// Decoder inflates one source after another.
type Decoder interface {
	io.Reader
	// Reset starts on a new source, even if the last one was not read to its end.
	Reset(source io.Reader) error
}

// Codec makes decoders of one kind and size. It must be comparable: equal codecs share their decoders.
type Codec interface {
	// Memory is the most that one decoder holds, in bytes.
	Memory() int64
	NewDecoder() (Decoder, error)
}

// Pool is the memory that the readers of a run share for decoders and buffers.
//
// When memory is short, it first drops spare decoders, then evicts the idle borrower that was used least recently, and
// then waits. To avoid deadlock, a caller that holds some of the pool must not wait for more. A request larger than the
// whole pool is granted when nothing else is held.
type Pool struct {
	mu         sync.Mutex
	changed    sync.Cond
	limit      int64
	inUse      int64
	spareBytes int64
	spares     map[Codec][]Decoder // no list is empty
	idle       list.List           // of *borrower, in the order of eviction
	counts     PoolCounts
}

// PoolCounts is what a Pool has done so far.
type PoolCounts struct {
	InUse, Peak     int64 // bytes; the peak includes spare decoders
	Made, Evictions int   // how many decoders and buffers were allocated, and how many borrowers were evicted
}

// NewPool returns a pool of limit bytes. It takes memory only when asked.
func NewPool(limit int64) *Pool {
	p := &Pool{limit: limit, spares: map[Codec][]Decoder{}}
	p.changed.L = &p.mu
	return p
}

// SetLimit changes the size of the pool, for later requests.
func (p *Pool) SetLimit(limit int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limit = limit
}

func (p *Pool) size() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.limit
}

// Counts gives the pool's counts.
func (p *Pool) Counts() PoolCounts {
	p.mu.Lock()
	defer p.mu.Unlock()
	counts := p.counts
	counts.InUse = p.inUse
	return counts
}

// Reserve waits for memory that the caller allocates itself and holds briefly.
func (p *Pool) Reserve(size int64) (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waitForRoom(size)
	p.take(size)
	return func() { p.release(size) }
}

// Decode waits for a decoder, and lends it for the length of a call. A nil codec lends nil.
func (p *Pool) Decode(codec Codec, use func(Decoder) error) error {
	borrowed := p.get(codec)
	defer borrowed.put()
	decoder, err := borrowed.open()
	if err != nil {
		return err
	}
	return use(decoder)
}

// lease is the pool's memory for one decoder. The zero value holds nothing.
type lease struct {
	pool    *Pool
	codec   Codec
	decoder Decoder // nil until open, unless it is a spare
}

func (p *Pool) get(codec Codec) lease {
	if codec == nil {
		return lease{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waitForRoom(codec.Memory())
	return p.lease(codec)
}

// getWithBuffer waits for both leases at once, since a caller that holds one must not wait for the other.
func (p *Pool) getWithBuffer(codec Codec, size bufferSize) (decoder, buffer lease) {
	if codec == nil {
		return lease{}, p.get(size)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waitForRoom(codec.Memory() + size.Memory())
	return p.lease(codec), p.lease(size)
}

// tryGet is for reading ahead. It evicts nobody, and leaves a quarter of the pool for reads that are needed now.
func (p *Pool) tryGet(first, second Codec) (_, _ lease, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inUse+first.Memory()+second.Memory() > p.limit-p.limit/4 {
		return lease{}, lease{}, false
	}
	return p.lease(first), p.lease(second), true
}

// waitForRoom lets go of p.mu while it evicts or waits.
func (p *Pool) waitForRoom(size int64) {
	for p.inUse > 0 && p.inUse+size > p.limit {
		if p.idle.Len() == 0 {
			p.changed.Wait()
			continue
		}
		oldest := p.idle.Front().Value.(*borrower)
		p.unlist(oldest)
		p.counts.Evictions++
		p.mu.Unlock()
		oldest.evict()
		p.mu.Lock()
	}
}

func (p *Pool) lease(codec Codec) lease {
	spare := p.popSpare(codec)
	if spare == nil {
		p.counts.Made++
	}
	p.take(codec.Memory())
	return lease{p, codec, spare}
}

// take counts size bytes as in use, and drops the spares that no longer fit.
func (p *Pool) take(size int64) {
	p.inUse += size
	for codec := range p.spares {
		if p.inUse+p.spareBytes <= p.limit {
			break
		}
		for p.inUse+p.spareBytes > p.limit && len(p.spares[codec]) > 0 {
			p.popSpare(codec)
		}
	}
	p.counts.Peak = max(p.counts.Peak, p.inUse+p.spareBytes)
}

// popSpare gives nil if the codec has no spare.
func (p *Pool) popSpare(codec Codec) Decoder {
	spares := p.spares[codec]
	if len(spares) == 0 {
		return nil
	}
	last := len(spares) - 1
	spare := spares[last]
	spares[last] = nil
	p.spares[codec] = spares[:last]
	if last == 0 {
		delete(p.spares, codec)
	}
	p.spareBytes -= codec.Memory()
	return spare
}

func (p *Pool) release(size int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse -= size
	p.changed.Broadcast()
}

// open gives the decoder, or nil for the zero lease. A new one is made here, outside the pool's lock.
func (l *lease) open() (_ Decoder, err error) {
	if l.decoder == nil && l.codec != nil {
		l.decoder, err = l.codec.NewDecoder()
	}
	return l.decoder, err
}

// put ends the lease. The pool keeps the decoder as a spare.
func (l *lease) put() {
	p := l.pool
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse -= l.codec.Memory()
	if l.decoder != nil {
		p.spares[l.codec] = append(p.spares[l.codec], l.decoder)
		p.spareBytes += l.codec.Memory()
	}
	*l = lease{}
	p.changed.Broadcast()
}

// borrower is a holder of leases that can give them back on demand.
type borrower struct {
	evict func()        // ends the leases, without waiting for the pool
	place *list.Element // in Pool.idle; guarded by Pool.mu
}

// markIdle lets the pool evict a borrower.
func (p *Pool) markIdle(b *borrower) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.place = p.idle.PushBack(b)
	p.changed.Broadcast()
}

// markBusy undoes markIdle.
func (p *Pool) markBusy(b *borrower) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unlist(b)
}

// reorder makes an idle borrower the first to be evicted, or the last.
func (p *Pool) reorder(b *borrower, first bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case b.place == nil:
	case first:
		p.idle.MoveToFront(b.place)
	default:
		p.idle.MoveToBack(b.place)
	}
}

func (p *Pool) unlist(b *borrower) {
	if b.place != nil {
		p.idle.Remove(b.place)
		b.place = nil
	}
}

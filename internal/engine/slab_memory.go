package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/offheap"
	"github.com/tproc/tproc/internal/store"
)

// slabMemory lends ranges of one block of memory to passes, for their shared slabs and their loads. A pass takes all that
// it needs at once, and before it takes a worker, so that passes cannot wait for each other in a circle.
type slabMemory struct {
	size int64

	mu       sync.Mutex
	memory   []byte
	release  func()        // nil until the memory is reserved
	lent     []interval    // in order
	returned chan struct{} // closed, and replaced, whenever a range comes back
}

// take waits for n bytes, which must be at most size. They are aligned for direct I/O.
func (m *slabMemory) take(ctx context.Context, n int64) (memory []byte, giveBack func(), err error) {
	if n == 0 {
		return nil, func() {}, nil
	}
	for {
		taken, returned, err := m.tryTake(n)
		if err != nil {
			return nil, nil, err
		}
		if returned == nil {
			return m.memory[taken.start:taken.end:taken.end], func() { m.give(taken) }, nil
		}
		select {
		case <-returned:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

// tryTake takes the first gap that is large enough. If there is none, it returns a channel to wait on.
func (m *slabMemory) tryTake(n int64) (taken interval, returned <-chan struct{}, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.release == nil {
		if m.memory, m.release, err = offheap.Reserve(m.size); err != nil {
			return taken, nil, err
		}
		m.returned = make(chan struct{})
	}
	start, position := int64(0), 0
	for ; position < len(m.lent) && m.lent[position].start < start+n; position++ {
		start = store.AlignUp(m.lent[position].end)
	}
	if start+n > m.size {
		return taken, m.returned, nil
	}
	taken = interval{start, start + n}
	m.lent = slices.Insert(m.lent, position, taken)
	return taken, nil, nil
}

func (m *slabMemory) give(taken interval) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lent = slices.DeleteFunc(m.lent, func(other interval) bool { return other == taken })
	close(m.returned)
	m.returned = make(chan struct{})
}

// ReleaseSlabs gives the memory of the slabs back to the system, unless a pass has some. A later pass takes it again.
func (s *Session) ReleaseSlabs() {
	m := s.engine.slabs
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.lent) == 0 {
		m.close()
	}
}

func (m *slabMemory) close() {
	if m.release != nil {
		m.release()
		m.memory, m.release = nil, nil
	}
}

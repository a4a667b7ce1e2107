package engine

import (
	"cmp"
	"context"
	"sync"
)

// maxRequests is how many reads from the disk a run has in flight, however many threads it has.
const maxRequests = 8

// loader reads the loads of a sweep in order, ahead of the workers, into a ring of slots.
type loader struct {
	sweep    *sweep
	requests sync.WaitGroup

	// The sweep's mutex guards these.
	slots   []slot
	stopped bool // no more loads will start
}

// slot is the memory of one load after another.
type slot struct {
	load
	index    int64 // of the load that it holds
	requests int   // that have yet to end
	units    int64 // that have yet to use it
	err      error
}

func newLoader(s *sweep, memory []byte) *loader {
	l := &loader{sweep: s, slots: make([]slot, s.plan.load.slots)}
	size := s.plan.load.bytes
	for i := range l.slots {
		l.slots[i] = slot{load: load{memory: memory[int64(i)*size:][:size], ranges: map[*source][]loadedRange{}}, index: -1}
	}
	return l
}

func (l *loader) slotOf(index int64) *slot { return &l.slots[index%int64(len(l.slots))] }

// run returns once all the loads are read, or the sweep has failed, and no read is in flight.
func (l *loader) run(ctx context.Context) {
	s := l.sweep
	defer l.requests.Wait()
	defer s.update(func() { l.stopped = true })
	var w worker
	wanted := map[*source][]interval{}
	note := func(from *source, offset, length int64) {
		wanted[from] = append(wanted[from], interval{offset, offset + length})
	}
	for index := range cellsIn(s.box.Shape, s.group) {
		slot := l.slotOf(index)
		if !s.await(func() bool { return slot.units == 0 && s.err == nil }) {
			return
		}
		w.reset()
		w.dry = &dryRun{forLoad: true, load: note}
		_, _ = s.produce(&w, w.cell(s.box, s.group, index)) // a dry run cannot fail
		requests := slot.arrange(s.plan.load.sources, wanted)
		clear(wanted)
		s.update(func() {
			slot.index = index
			slot.requests = len(requests)
			slot.units = s.unitsPerGroup
		})
		for _, r := range requests {
			l.start(ctx, slot, r)
		}
	}
}

func (l *loader) start(ctx context.Context, slot *slot, r request) {
	inFlight := l.sweep.engine.requests
	inFlight <- struct{}{}
	l.requests.Go(func() {
		err := ctx.Err()
		if err == nil {
			err = r.run()
		}
		<-inFlight
		l.sweep.update(func() {
			slot.err = cmp.Or(slot.err, err)
			slot.requests--
		})
	})
}

// await waits for a load, which the caller must then release. It returns nil if the sweep failed before the load began.
// It goes on waiting for one that has begun, so that the error reported does not depend on timing.
func (l *loader) await(index int64) (*load, error) {
	s, slot := l.sweep, l.slotOf(index)
	s.mu.Lock()
	defer s.mu.Unlock()
	for slot.index != index || slot.requests > 0 {
		if l.stopped && slot.index != index {
			return nil, nil
		}
		s.changed.Wait()
	}
	if slot.err != nil {
		return nil, slot.err
	}
	return &slot.load, nil
}

// release says that one unit has finished with a load.
func (l *loader) release(index int64) {
	s, slot := l.sweep, l.slotOf(index)
	s.mu.Lock()
	defer s.mu.Unlock()
	slot.units--
	if slot.units == 0 {
		s.changed.Broadcast()
	}
}

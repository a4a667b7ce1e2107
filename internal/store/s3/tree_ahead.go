package s3

import (
	"container/list"
	"io/fs"
	"sync"
)

const (
	// parallelAhead is how many requests may run for parts that nobody has opened yet.
	parallelAhead = 32
	// mostAhead is how many such parts are remembered. Any more are fetched when they are opened.
	mostAhead = 1024
	// passedBy is how far the reader may get beyond a part before that is given up.
	passedBy = 256
)

// readAhead fetches the parts of trees that will soon be opened, in the order in which they were announced. It keeps
// their blocks from being evicted until then, and so uses at most half of the cache.
type readAhead struct {
	cache *cache

	mu       sync.Mutex
	parts    map[treePart]*expected
	byAge    list.List     // of *expected, oldest first
	next     *list.Element // the oldest that has not started
	room     int           // in pages
	fetching int
	// announced counts the parts. reached is the number of the latest one that has been opened.
	announced, reached int64
}

// expected is a part that has been announced.
type expected struct {
	treePart
	number int64
	place  *list.Element
	part   *openPart // nil until its fetch starts
	block  *block
}

func newReadAhead(c *cache) *readAhead {
	return &readAhead{cache: c, parts: map[treePart]*expected{}, room: c.pool.available / 2}
}

func (r *readAhead) add(part treePart) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.parts[part] != nil || len(r.parts) == mostAhead {
		return
	}
	r.announced++
	e := &expected{treePart: part, number: r.announced}
	e.place = r.byAge.PushBack(e)
	r.parts[part] = e
	if r.next == nil {
		r.next = e.place
	}
	r.advance()
}

// advance starts as many fetches as the limits allow.
func (r *readAhead) advance() {
	for r.next != nil && r.fetching < parallelAhead {
		e := r.next.Value.(*expected)
		size := e.firstSize()
		if pagesFor(size) > r.room {
			return
		}
		part := e.start(size)
		if e.block = r.cache.holdEarly(part.first, r.fetched); e.block == nil {
			_ = part.Close() // it cannot fail
			return
		}
		e.part = part
		r.room -= pagesFor(size)
		r.fetching++
		r.next = r.next.Next()
	}
}

func (r *readAhead) fetched() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fetching--
	r.advance()
}

// open returns a part once its first bytes have come.
func (r *readAhead) open(name treePart) (*openPart, error) {
	var part *openPart
	var first *block
	if e := r.take(name); e != nil && e.part != nil {
		part, first = e.part, e.block
	} else {
		part = name.start(name.firstSize())
	}
	var err error
	if first == nil {
		first, err = r.cache.hold(part.first)
	}
	if err == nil {
		<-first.ready
		err = first.err
		r.cache.touch(first)
		r.cache.release(first)
	}
	if err != nil {
		_ = part.Close() // it cannot fail
		return nil, err
	}
	return part, nil
}

// take hands over a part that was announced, or returns nil.
func (r *readAhead) take(name treePart) *expected {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.parts[name]
	if e == nil {
		return nil
	}
	r.remove(e)
	r.reached = max(r.reached, e.number)
	for r.byAge.Len() > 0 {
		oldest := r.byAge.Front().Value.(*expected)
		if r.reached-oldest.number <= passedBy {
			break
		}
		r.giveUp(oldest)
	}
	r.advance()
	return e
}

func (r *readAhead) remove(e *expected) {
	if r.next == e.place {
		r.next = e.place.Next()
	}
	r.byAge.Remove(e.place)
	delete(r.parts, e.treePart)
	if e.part != nil {
		r.room += pagesFor(e.part.first.size)
	}
}

func (r *readAhead) giveUp(e *expected) {
	r.remove(e)
	if e.part != nil {
		e.part.in.cancel(fs.ErrClosed)
		r.cache.release(e.block)
	}
}

// forget gives up the parts of a closed tree.
func (r *readAhead) forget(tree *treeInput) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, e := range r.parts {
		if name.tree == tree {
			r.giveUp(e)
		}
	}
	r.advance()
}

package engine

import (
	"context"
	"sync/atomic"

	"github.com/tproc/tproc/internal/offheap"
	"github.com/tproc/tproc/internal/store"
)

// Limits is the threads and memory that an Engine may use.
type Limits struct {
	Threads int
	Arena   int64 // bytes of each thread's arena: the memory from which the buffers of its tile are cut
	Slabs   int64 // bytes for gathering tiles into long writes, and for reading ahead
	// Window is how many bytes of a mapped file each thread may keep resident. It is a power of two, or 0 to map nothing.
	Window int64
	// Cache is the size of the page cache; 0 means that the system is asked.
	Cache int64
	// FastDisk is the bytes per second from which a disk counts as fast; 0 means defaultFastDisk.
	FastDisk float64
}

// Bytes is all the memory that the limits allow.
func (l Limits) Bytes() int64 { return int64(l.Threads)*(l.Arena+l.Window) + l.Slabs }

// Engine is the workers and memory of one run, shared by all its tensors and files.
type Engine struct {
	*resources
	slabs *slabMemory
}

// resources is what an Engine shares with those that have a part of its slabs; see Session.withMemory.
type resources struct {
	workers       pool
	requests      chan struct{} // has an element for each read of a load that is in flight
	disks         diskSpeeds
	arenaSize     int64
	windowSize    int64
	cacheSize     int64
	read, written atomic.Int64
}

// New makes an engine. Memory is taken only when a pass needs it.
func New(limits Limits) *Engine {
	shared := &resources{
		workers:    newPool(limits.Threads, limits.Arena),
		requests:   make(chan struct{}, maxRequests),
		disks:      diskSpeeds{threshold: limits.FastDisk, fast: map[store.Disk]bool{}},
		arenaSize:  limits.Arena,
		windowSize: limits.Window,
		cacheSize:  limits.Cache,
	}
	return &Engine{resources: shared, slabs: &slabMemory{size: limits.Slabs}}
}

func (e *Engine) cacheBytes() int64 {
	if e.cacheSize > 0 {
		return e.cacheSize
	}
	return store.CacheBytes()
}

// Threads is the number of workers.
func (e *Engine) Threads() int { return cap(e.workers.idle) }

// Moved gives the bytes read and written so far, scratch space included.
func (e *Engine) Moved() (read, written int64) { return e.read.Load(), e.written.Load() }

// count adds the bytes that a worker has moved to the engine's totals, and resets the worker's counts.
func (e *Engine) count(w *worker) {
	e.read.Add(w.bytesRead)
	e.written.Add(w.bytesWritten)
	w.bytesRead, w.bytesWritten = 0, 0
}

// Close gives the memory back. No pass may be running.
func (e *Engine) Close() {
	e.workers.close()
	e.slabs.close()
}

// pool holds the idle workers. Their number is fixed, which bounds the memory of their arenas.
type pool struct {
	idle      chan *worker
	arenaSize int64
}

func newPool(workers int, arenaSize int64) pool {
	p := pool{make(chan *worker, workers), arenaSize}
	for range workers {
		p.idle <- &worker{}
	}
	return p
}

// take waits for a worker. It gives nil if stop is closed first.
func (p pool) take(ctx context.Context, stop <-chan struct{}) (*worker, error) {
	select {
	case <-stop:
		return nil, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case w := <-p.idle:
		if w.arena == nil {
			var err error
			if w.arena, w.release, err = offheap.Reserve(p.arenaSize); err != nil {
				p.give(w)
				return nil, err
			}
		}
		return w, nil
	}
}

func (p pool) give(w *worker) { p.idle <- w }

func (p pool) close() {
	for range len(p.idle) {
		if w := <-p.idle; w.arena != nil {
			w.release()
		}
	}
}

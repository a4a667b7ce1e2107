package store

import (
	"container/list"
	"io/fs"
	"os"
	"sync"
)

// maxDescriptors is how many files stay open before idle ones are closed. It is far below any usual ulimit, because
// reopening a file is cheap, whereas Linux stalls a threaded process for milliseconds each time its table of
// descriptors (64 entries at first) has to grow.
const maxDescriptors = 32

// descriptors closes the least recently used of the idle handles when too many are open.
type descriptors struct {
	mu   sync.Mutex
	open int
	idle list.List // of *handle, oldest first
}

// handle is a file whose descriptor may be closed between uses.
type handle struct {
	pool   *descriptors
	reopen func() (*os.File, error)

	// busy is read-locked while file is in use, and write-locked to open or close it.
	busy sync.RWMutex
	file *os.File
	err  error // once set, every use fails with it

	users int           // guarded by pool.mu
	place *list.Element // in pool.idle; guarded by pool.mu
}

// use runs call on the open file.
func (h *handle) use(call func(*os.File) error) error {
	h.pool.pin(h)
	defer h.pool.unpin(h)
	for {
		h.busy.RLock()
		if h.file != nil {
			defer h.busy.RUnlock()
			return call(h.file)
		}
		h.busy.RUnlock()
		if err := h.open(); err != nil {
			return err
		}
	}
}

func (h *handle) open() error {
	h.busy.Lock()
	defer h.busy.Unlock()
	if h.err != nil || h.file != nil {
		return h.err
	}
	file, err := h.reopen()
	if err == nil {
		h.file = file
		h.pool.count(1)
	}
	return err
}

// rest closes the descriptor until the next use. It returns the error of this or any earlier close, because a network
// file system may report a failed write only then.
func (h *handle) rest() error {
	h.busy.Lock()
	defer h.busy.Unlock()
	return h.closeFile()
}

// close closes the descriptor permanently.
func (h *handle) close() error {
	h.busy.Lock()
	defer h.busy.Unlock()
	err := h.closeFile()
	h.err = fs.ErrClosed
	return err
}

func (h *handle) closeFile() error {
	if h.file != nil {
		h.err = h.file.Close()
		h.file = nil
		h.pool.count(-1)
	}
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	h.pool.unlist(h)
	return h.err
}

func (d *descriptors) count(change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open += change
}

func (d *descriptors) unlist(h *handle) {
	if h.place != nil {
		d.idle.Remove(h.place)
		h.place = nil
	}
}

// pin keeps trim from closing h until unpin is called.
func (d *descriptors) pin(h *handle) {
	d.mu.Lock()
	defer d.mu.Unlock()
	h.users++
	d.unlist(h)
}

func (d *descriptors) unpin(h *handle) {
	d.mu.Lock()
	h.users--
	if h.users == 0 {
		h.place = d.idle.PushBack(h)
	}
	d.mu.Unlock()
	d.trim(maxDescriptors)
}

func (d *descriptors) closeIdle() { d.trim(0) }

// trim closes idle descriptors, oldest first, until at most limit are open or none is idle.
func (d *descriptors) trim(limit int) {
	for {
		d.mu.Lock()
		if d.open <= limit || d.idle.Len() == 0 {
			d.mu.Unlock()
			return
		}
		oldest := d.idle.Front().Value.(*handle)
		d.unlist(oldest)
		d.mu.Unlock()
		_ = oldest.rest() // the handle keeps the error for its owner
	}
}

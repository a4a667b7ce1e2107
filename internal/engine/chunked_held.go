package engine

import (
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// holding says how each worker of a pass keeps the chunks that it has decoded. No other worker needs them, so they take no
// locks, and never go through the run's cache.
type holding struct {
	arrays    map[*chunked]bool
	slots     int
	slotBytes int64
	inScratch bool // the slots are too large for memory
	space     store.ScratchSpace
	remote    bool // some of the chunks are in an object store
}

// memory is what one worker's slots take of the slabs.
func (h holding) memory() int64 {
	if h.inScratch {
		return 0
	}
	return int64(h.slots) * h.slotBytes
}

// heldChunks is one worker's slots. A new chunk replaces the oldest.
type heldChunks struct {
	holding
	memory  []byte
	scratch store.Scratch
	source  *source // reads scratch
	slotOf  map[chunkID]int
	chunks  []chunkID // by slot
	oldest  int
	// viewed is the slot of which the tile holds a view, and which must therefore stay. It is valid if worker.viewsChunk.
	viewed int
}

type chunkID struct {
	array *chunked
	index int64
}

func (h holding) open(memory []byte) heldChunks {
	held := heldChunks{holding: h, memory: memory, slotOf: make(map[chunkID]int, h.slots), chunks: make([]chunkID, h.slots)}
	if h.inScratch {
		held.scratch = h.space.NewScratch()
		held.source = &source{reader: held.scratch}
	}
	return held
}

func (h *heldChunks) close() {
	if h.scratch != nil {
		_ = h.scratch.Close() // it holds nothing that is still needed
	}
	*h = heldChunks{}
}

func (h *heldChunks) bytesOf(slot int) []byte {
	return h.memory[int64(slot)*h.slotBytes:][:h.slotBytes]
}

// slotFor gives the slot of a chunk, which it decodes if it has to. It reports false if the worker has no slot for it.
func (w *worker) slotFor(c *chunked, index int64) (slot int, ok bool, err error) {
	h, id := &w.held, chunkID{c, index}
	if !h.arrays[c] {
		return 0, false, nil
	}
	if slot, found := h.slotOf[id]; found {
		return slot, true, nil
	}
	slot = h.oldest
	if w.viewsChunk && slot == h.viewed {
		slot = (slot + 1) % h.slots
	}
	if w.viewsChunk && slot == h.viewed {
		return 0, false, nil
	}
	h.oldest = (slot + 1) % h.slots
	delete(h.slotOf, h.chunks[slot])
	if h.inScratch {
		err = c.reader.Cache.DecodeTo(int(index), h.scratch, int64(slot)*h.slotBytes)
	} else {
		err = c.reader.Cache.Decode(int(index), h.bytesOf(slot))
	}
	if err != nil {
		return 0, false, err
	}
	h.chunks[slot] = id
	h.slotOf[id] = slot
	return slot, true, nil
}

// viewHeld gives a box where it lies, if it is in one chunk that the worker can hold in memory. A tile gets one such view.
func (c *chunked) viewHeld(w *worker, box Box) (view tensor.View, ok bool, err error) {
	if !w.held.arrays[c] || w.held.inScratch || w.viewsChunk || c.swapWidth > 1 {
		return view, false, nil
	}
	touched := c.grid.touched(w, box)
	if touched.Shape.Count() != 1 {
		return view, false, nil
	}
	index := offsetOf(touched.Start, c.counts)
	slot, ok, err := w.slotFor(c, index)
	if !ok {
		return view, false, err
	}
	w.viewsChunk = true
	w.held.viewed = slot
	w.bytesRead += box.Shape.Count() * int64(c.typ.Size())
	chunk := c.grid.at(w, index)
	return chunk.within(w.viewOf(w.held.bytesOf(slot), c.reader.StoredShape(chunk.Shape), c.typ.Size()), box), true, nil
}

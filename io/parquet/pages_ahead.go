package parquet

import (
	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/internal/store"
)

// Only a page's header says where the next one is, so an object store would take a round trip for each page.
// This file guesses where the next headers lie. Pages of floats hardly compress, and so have nearly one size.

const (
	// pagesAhead is the most headers that are on their way at once.
	pagesAhead = 32
	// guessMargin is by how many bytes a guess may miss. It also covers the levels that follow a header.
	guessMargin = 12 << 10
)

// headerGuesser serves a walk that reads only the start of each page of a leaf. A nil one does nothing.
type headerGuesser struct {
	in     store.Prefetcher
	file   *file
	leaf   *leaf
	stride int64   // from the header before the last to the last
	starts []int64 // of the first pages of the current chunk, from the chunk's start
}

// guessHeaders gives nil for an input whose reads need no warning.
func (f *file) guessHeaders(l *leaf) *headerGuesser {
	in, ok := f.in.(store.Prefetcher)
	if !ok {
		return nil
	}
	return &headerGuesser{in: in, file: f, leaf: l}
}

func (h *headerGuesser) fetch(offset int64) { h.in.Prefetch(offset-guessMargin, 2*guessMargin) }

// passed is told of each page that a walker has given, and of where its header was.
func (h *headerGuesser) passed(w *pageWalker, header int64, p *page) {
	if h == nil {
		return
	}
	if len(h.starts) <= pagesAhead {
		h.starts = append(h.starts, header-w.chunk.start)
	}
	if p.kind == pq.DictionaryPage {
		return
	}
	stride := p.end - header
	drift := max(stride-h.stride, h.stride-stride, 1)
	h.stride = stride
	left := (w.left + int64(p.entries) - 1) / int64(p.entries)
	for i := range min(pagesAhead, left, guessMargin/drift) {
		h.fetch(p.end + i*stride)
	}
}

// endChunk takes the chunks of the next row groups to be laid out as that of the group at an index was.
func (h *headerGuesser) endChunk(index int) {
	if h == nil {
		return
	}
	later := h.file.groups[index+1:]
	for _, g := range later[:min(len(later), pagesAhead/max(len(h.starts), 1))] {
		for _, start := range h.starts {
			h.fetch(g.chunks[h.leaf.index].start + start)
		}
	}
	h.starts = h.starts[:0]
}

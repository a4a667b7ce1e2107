package engine

import (
	"context"
	"io"

	"github.com/tproc/tproc/internal/store"
)

// longLoad is the length from which reading a range in order is faster than asking the system to prefetch it. The system
// then reads ahead by itself, and into large pages, which take a fraction of the time to make and to reclaim.
const longLoad = 4 << 20

// loadAhead brings each slab's input from the disk in long runs, before its tiles ask for short ones.
// A read that fails is left for a tile to report.
func (s *sweep) loadAhead(ctx context.Context) {
	l := loader{ctx: ctx, buffer: make([]byte, diskRun)}
	for slab := range s.tiles / s.tilesPerSlab {
		if !s.await(func() bool { return slab <= s.filling[slab%slabsInFlight].slab+slabsInFlight }) {
			return
		}
		w := &worker{dry: &dryRun{load: l.add}}
		_, _ = s.produce(w, w.cell(s.box, s.plan.slab, slab)) // a dry run cannot fail
		l.flush()
		s.update(func() { s.loaded++ })
	}
}

// loader brings ranges of files into the page cache, and merges those that are adjacent.
type loader struct {
	ctx        context.Context
	buffer     []byte
	file       io.ReaderAt
	start, end int64
}

func (l *loader) add(file io.ReaderAt, offset, length int64) {
	if file != l.file || offset != l.end {
		l.flush()
		l.file, l.start = file, offset
	}
	l.end = offset + length
}

func (l *loader) flush() {
	if file, ok := l.file.(store.CachedFile); ok && l.end-l.start < longLoad {
		file.Prefetch(l.start, l.end-l.start)
	} else {
		for at := l.start; at < l.end && l.ctx.Err() == nil; at += diskRun {
			_, _ = l.file.ReadAt(l.buffer[:min(diskRun, l.end-at)], at)
		}
	}
	l.start = l.end
}

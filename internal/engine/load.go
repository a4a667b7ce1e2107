package engine

import (
	"cmp"
	"io"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// requestBytes is the length to which reads from the disk are cut, so that several reads are in flight.
const requestBytes = 2 << 20

// load holds in memory the input of one box of a pass. It is only a cache: a tile reads for itself whatever is missing.
type load struct {
	memory []byte
	ranges map[*source][]loadedRange // in order of offset
}

// loadedRange holds the bytes of a source from offset on.
type loadedRange struct {
	offset int64
	data   []byte
}

func (r loadedRange) end() int64 { return r.offset + int64(len(r.data)) }

// request is one read that fills a part of a load.
type request struct {
	from   io.ReaderAt
	direct bool // from is a store.DirectReader, and the buffer and the offset are aligned
	buffer []byte
	offset int64
	need   int // the buffer's other bytes are only there for alignment
}

func (r request) run() error {
	if r.direct {
		return r.from.(store.DirectReader).ReadDirect(r.buffer, r.offset, r.need)
	}
	return readFull(r.from, r.buffer[:r.need], r.offset)
}

// arrange makes room for the ranges of each source, and returns the reads that will fill them. It leaves out what does not
// fit.
func (l *load) arrange(sources []loadedSource, wanted map[*source][]interval) (requests []request) {
	room := l.memory
	for _, s := range sources {
		ranges := l.ranges[s.source][:0]
		for _, rest := range merged(wanted[s.source]) {
			for rest.length() > 0 && int64(len(room)) >= store.Alignment {
				file, at, length := store.Locate(s.reader, rest.start, rest.length())
				if file == nil {
					break // the tile that needs these bytes reports that they are missing
				}
				_, direct := file.(store.DirectReader)
				var whole request
				whole, room = place(request{from: file, direct: direct && s.direct, offset: at, need: int(length)}, room)
				requests = whole.appendCut(requests)
				data := whole.buffer[at-whole.offset : whole.need]
				ranges = append(ranges, loadedRange{rest.start, data})
				rest.start += int64(len(data))
			}
		}
		l.ranges[s.source] = ranges
	}
	return requests
}

// place gives a request its buffer, and returns the rest of room. It widens a direct request to whole pages, and shortens
// one that does not fit. The room must end on a page boundary, and hold at least one page.
func place(r request, room []byte) (placed request, rest []byte) {
	if !r.direct {
		r.need = min(r.need, len(room))
		r.buffer = room[:r.need]
		return r, room[r.need:]
	}
	room = room[int64(len(room))%store.Alignment:]
	lead := r.offset - store.AlignDown(r.offset)
	r.offset -= lead
	r.need = min(int(lead)+r.need, len(room))
	r.buffer = room[:store.AlignUp(int64(r.need))]
	return r, room[len(r.buffer):]
}

// appendCut appends a request as several of about requestBytes bytes. The padding alone does not get one of its own.
func (r request) appendCut(requests []request) []request {
	for int64(len(r.buffer)) > requestBytes+2*store.Alignment {
		first := r
		first.buffer = r.buffer[:requestBytes]
		first.need = requestBytes
		requests = append(requests, first)
		r.buffer = r.buffer[requestBytes:]
		r.offset += requestBytes
		r.need -= requestBytes
	}
	return append(requests, r)
}

// merged sorts intervals in place, and joins those that touch.
func merged(intervals []interval) []interval {
	slices.SortFunc(intervals, func(a, b interval) int { return cmp.Compare(a.start, b.start) })
	joined := intervals[:0]
	for _, next := range intervals {
		if last := len(joined) - 1; last >= 0 && next.start <= joined[last].end {
			joined[last].end = max(joined[last].end, next.end)
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}

// from gives the loaded bytes of a source that follow on from an offset. The load may be nil.
func (l *load) from(s *source, offset int64) []byte {
	if l == nil {
		return nil
	}
	ranges := l.ranges[s]
	i, _ := slices.BinarySearchFunc(ranges, offset+1, func(r loadedRange, end int64) int { return cmp.Compare(r.end(), end) })
	if i == len(ranges) || ranges[i].offset > offset {
		return nil
	}
	return ranges[i].data[offset-ranges[i].offset:]
}

// copyTo copies as much of the start of p as is loaded, and returns its length.
func (l *load) copyTo(p []byte, s *source, offset int64) (done int) {
	for done < len(p) {
		n := copy(p[done:], l.from(s, offset+int64(done)))
		if n == 0 {
			break
		}
		done += n
	}
	return done
}

// viewLoaded uses the bytes of a view where a load holds them, if they are one run. Like a view of a mapped file, the result
// is shared and is not in the CPU's cache.
func (s *stored) viewLoaded(w *worker, wanted tensor.View, r runs) (got tensor.View, ok bool) {
	if r.total != r.length || r.gaps || s.swapWidth > 1 {
		return got, false
	}
	got = tensor.View{Shape: wanted.Shape, Strides: r.strides, Size: wanted.Size}
	if w.isDry() {
		if !isLoaded(s.source, w.dry.loaded) {
			return got, false
		}
		s.noteReads(w, wanted, r, 1)
		w.dry.noteInPlace(r.total)
		return got, true
	}
	loaded := w.load.from(s.source, wanted.Offset)
	if int64(len(loaded)) < r.total {
		return got, false
	}
	got.Data = loaded[:r.total:r.total]
	s.source.count(w, got.Data, wanted.Offset)
	return got, true
}

// holds reports whether data lies in the load, which may be nil.
func (l *load) holds(data []byte) bool { return l != nil && liesIn(l.memory, addressOf(data)) }

// gatherRuns fills p with runs that start at the start of loaded, and every stride bytes after it.
func (w *worker) gatherRuns(p, loaded []byte, run, stride int64) {
	shape := w.ints(2)
	shape[0], shape[1] = int64(len(p))/run, run
	strides := w.ints(2)
	strides[0], strides[1] = stride, 1
	layout.CopyCold(w.viewOf(p, shape, 1), tensor.View{Data: loaded, Shape: shape, Strides: strides, Size: 1})
}

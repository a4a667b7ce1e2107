package engine

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

const (
	pagesInWindow = 4
	cacheLine     = 64
	// A tile can hold only one view of the window. So a read shorter than 1/shortReadsInPage of a page does not use the
	// mapping, and leaves the window for a longer read.
	shortReadsInPage = 32
	// A view is used in place only if it spans at most maxSpanRatio times the bytes that it holds.
	maxSpanRatio = 8
)

// window is the range of a mapped file that a worker keeps resident. Its size counts towards the memory budget.
type window struct {
	size      int64
	file      store.MappedFile
	mapping   []byte
	low, high int64
	viewed    bool // the tile holds a view of it, so it must not move
	sum       byte // keeps the compiler from dropping the loads of preload
}

func (w *window) page() int64 { return w.size / pagesInWindow }

// reach is the longest range that fits the window wherever it starts.
func (w *window) reach() int64 { return w.size - w.page() }

// show moves the window over a view of a file, and returns the view with its data.
func (w *window) show(file store.MappedFile, view tensor.View, span int64) tensor.View {
	low := view.Offset &^ (w.page() - 1)
	high := (view.Offset + span + w.page() - 1) &^ (w.page() - 1)
	if file != w.file || max(high, w.high)-min(low, w.low) > w.size {
		w.close()
		w.file = file
		w.mapping = file.Mapped()
		w.low = low
		w.high = high
	}
	w.low, w.high = min(low, w.low), max(high, w.high)
	view.Data = w.mapping[view.Offset:][:span:span]
	view.Offset = 0
	return view
}

func (w *window) close() {
	if w.file != nil {
		w.file.Unload(w.mapping[w.low:min(w.high, int64(len(w.mapping)))])
		w.file, w.mapping = nil, nil
	}
}

func addressOf(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

func liesIn(memory []byte, address uintptr) bool {
	return address-addressOf(memory) < uintptr(len(memory))
}

var errLost = fmt.Errorf("the disk cannot read it, or %w", store.ErrChanged)

// catchFault, deferred, turns a memory fault in the mapped file into an error.
func (w *window) catchFault(err *error) {
	if w.file == nil {
		return
	}
	switch cause := recover().(type) {
	case nil:
	case interface{ Addr() uintptr }:
		*err = errLost
		if !liesIn(w.mapping, cause.Addr()) {
			panic(cause)
		}
	default:
		panic(cause)
	}
}

// readMapped reads from a memory mapping. The strides of wanted must descend. It reports false if the file is not mapped,
// or if plain reads of the runs r would be cheaper.
func (s *stored) readMapped(w *worker, wanted tensor.View, r runs) (got tensor.View, ok bool) {
	if w.window.size == 0 || w.window.viewed || r.total < w.window.page()/shortReadsInPage {
		return got, false
	}
	file, at := store.FindMapped(s.source.reader, wanted.Offset, w.spanOf(wanted))
	if file == nil {
		return got, false
	}
	size := wanted.Shape.Count() * int64(wanted.Size)
	calls := r.total / r.length
	inPlace := calls == 1 && r.total <= min(w.window.reach(), maxSpanRatio*size)
	cost := w.mappedCost(wanted, inPlace)
	if cost >= readCost(calls, r.total) {
		return got, false
	}
	if w.isDry() {
		w.dry.noteRead(s.source, wanted.Offset, calls, size, r.gaps)
		w.dry.extraCost += cost - readCost(calls, size)
	} else {
		w.bytesRead += size
	}
	offset := wanted.Offset
	wanted.Offset = at
	if inPlace {
		got = w.viewMapped(file, wanted, r.total)
	} else {
		got = w.gatherMapped(file, wanted)
	}
	if s.source.sum != nil && !w.isDry() {
		s.source.sum.add(got.Data, offset)
	}
	if s.swapWidth > 1 {
		swapped := got.Data
		if inPlace {
			swapped = w.bytes(r.total)
			w.window.viewed = false
		}
		kernels.Swap(swapped, got.Data, s.swapWidth)
		got.Data = swapped
	}
	return got, true
}

func (w *worker) viewMapped(file store.MappedFile, wanted tensor.View, span int64) tensor.View {
	w.window.viewed = true
	if w.isDry() {
		w.dry.noteInPlace(span)
		return wanted
	}
	return w.window.show(file, wanted, span)
}

func (w *worker) gatherMapped(file store.MappedFile, wanted tensor.View) tensor.View {
	got := w.newView(wanted.Shape, wanted.Size)
	if !w.isDry() {
		cellShape := w.cellThatFits(wanted, func(cell tensor.View) bool { return w.spanOf(cell) <= w.window.reach() })
		_ = w.copyCells(got, wanted, cellShape, func(cellView tensor.View) (tensor.View, error) { // cannot fail
			return w.window.show(file, cellView, w.spanOf(cellView)), nil
		})
	}
	return got
}

// spanOf is the distance from a view's first byte to the end of its last element.
func (w *worker) spanOf(view tensor.View) int64 { return w.runsOf(view, math.MaxInt64/2).total }

func (w *worker) mappedCost(view tensor.View, inPlace bool) float64 {
	pages, lines := w.runsOf(view, w.window.page()), w.runsOf(view, cacheLine)
	runs := lines.total / lines.length
	faults := float64(pages.total) / float64(w.window.page())
	if !inPlace { // a view in place shares its last page with the next tile
		faults += float64(pages.total / pages.length)
	}
	perByte := mappedByteCost
	if inPlace {
		perByte = inPlaceByteCost
	}
	return faults*mappedPageCost*float64(w.window.page())/store.HugePage + float64(runs)*mappedRunCost +
		float64(lines.total+runs*cacheLine)*perByte
}

// isInPlace reports whether a view lies in the window or in a load. A dry run can tell only for the view that was made last.
func (w *worker) isInPlace(view tensor.View) bool {
	if w.isDry() {
		return w.dry.lastBuffer < 0
	}
	return liesIn(w.window.mapping, addressOf(view.Data)) || w.load.holds(view.Data)
}

// preload touches a view in place in address order before it is rearranged, to bring it into the CPU's cache. Reading main
// memory out of order is several times slower.
func (w *worker) preload(view tensor.View) {
	if !w.isInPlace(view) || view.IsDense() {
		return
	}
	if w.isDry() {
		w.dry.revisits = true
		return
	}
	var sum byte
	for i := 0; i < len(view.Data); i += cacheLine {
		sum += view.Data[i]
	}
	w.window.sum = sum
}

// detached gives a view in C order and in the worker's own memory, for code that may change it or hand it to another goroutine.
func (w *worker) detached(view tensor.View) tensor.View {
	if w.isInPlace(view) {
		return w.copied(view)
	}
	return w.dense(view)
}

// Detached makes every tile a private copy in C order, never a view in place, so that a user's kernel may get it.
func Detached(a Array) Array { return &detached{a} }

type detached struct{ Array }

func (d *detached) read(w *worker, box Box) (tensor.View, error) {
	view, err := d.Array.read(w, box)
	if err != nil {
		return view, err
	}
	if liesIn(w.held.memory, addressOf(view.Data)) {
		return w.copied(view), nil
	}
	return w.detached(view), nil
}

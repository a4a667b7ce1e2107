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
	// A tile has one window, which a short read should not take from a long one.
	shortReadsInPage = 32
	// sieveRatio is the most bytes that a view in place may span for each that it holds.
	sieveRatio = 8
)

// window is the part of a mapped file that a worker keeps resident. Its size is in the memory budget.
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
	low, high := view.Offset&^(w.page()-1), (view.Offset+span+w.page()-1)&^(w.page()-1)
	if file != w.file || max(high, w.high)-min(low, w.low) > w.size {
		w.close()
		w.file, w.mapping, w.low, w.high = file, file.Mapped(), low, high
	}
	w.low, w.high = min(low, w.low), max(high, w.high)
	view.Data, view.Offset = w.mapping[view.Offset:][:span:span], 0
	return view
}

func (w *window) close() {
	if w.file != nil {
		w.file.Unload(w.mapping[w.low:min(w.high, int64(len(w.mapping)))])
		w.file, w.mapping = nil, nil
	}
}

func (w *window) holds(address uintptr) bool {
	return address-uintptr(unsafe.Pointer(unsafe.SliceData(w.mapping))) < uintptr(len(w.mapping))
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
		if *err = errLost; !w.holds(cause.Addr()) {
			panic(cause)
		}
	default:
		panic(cause)
	}
}

// readMapped is read for a view whose strides descend. It reports false if reading its runs would be cheaper.
func (s *stored) readMapped(w *worker, wanted tensor.View, r runs) (got tensor.View, ok bool) {
	if w.window.size == 0 || w.window.viewed || r.total < w.window.page()/shortReadsInPage {
		return got, false
	}
	file, at := store.FindMapped(s.source.reader, wanted.Offset, w.spanOf(wanted))
	if file == nil {
		return got, false
	}
	size, calls := wanted.Shape.Count()*int64(wanted.Size), r.total/r.length
	inPlace := calls == 1 && r.total <= min(w.window.reach(), sieveRatio*size)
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
	if wanted.Offset = at; inPlace {
		got = w.viewMapped(file, wanted, r.total)
	} else {
		got = w.gatherMapped(file, wanted)
	}
	if s.source.sum != nil && !w.isDry() {
		s.source.sum.add(got.Data, offset)
	}
	if s.swap > 1 {
		swapped := got.Data
		if inPlace {
			swapped, w.window.viewed = w.bytes(r.total), false
		}
		kernels.Swap(swapped, got.Data, s.swap)
		got.Data = swapped
	}
	return got, true
}

func (w *worker) viewMapped(file store.MappedFile, wanted tensor.View, span int64) tensor.View {
	if w.window.viewed = true; w.isDry() {
		w.dry.inPlace, w.dry.lastBuffer = span, -1
		return wanted
	}
	return w.window.show(file, wanted, span)
}

func (w *worker) gatherMapped(file store.MappedFile, wanted tensor.View) tensor.View {
	got := w.newView(wanted.Shape, wanted.Size)
	if !w.isDry() {
		piece := w.pieceOf(wanted, func(piece tensor.View) bool { return w.spanOf(piece) <= w.window.reach() })
		_ = w.copyPieces(got, wanted, piece, func(part tensor.View) (tensor.View, error) { // cannot fail
			return w.window.show(file, part, w.spanOf(part)), nil
		})
	}
	return got
}

func (w *worker) spanOf(view tensor.View) int64 { return w.runsOf(view, math.MaxInt64/2).total }

func (w *worker) mappedCost(view tensor.View, inPlace bool) float64 {
	pages, lines := w.runsOf(view, w.window.page()), w.runsOf(view, cacheLine)
	runs, faults := lines.total/lines.length, float64(pages.total)/float64(w.window.page())
	if !inPlace { // else the next tile has the rest of the page
		faults += float64(pages.total / pages.length)
	}
	perByte := mappedByteCost
	if inPlace {
		perByte = inPlaceByteCost
	}
	return faults*mappedPageCost*float64(w.window.page())/store.HugePage + float64(runs)*mappedRunCost + float64(lines.total+runs*cacheLine)*perByte
}

// isMapped reports whether a view lies in the window. In a rehearsal, it must be the tile's latest.
func (w *worker) isMapped(view tensor.View) bool {
	if w.isDry() {
		return w.dry.lastBuffer < 0
	}
	return w.window.holds(uintptr(unsafe.Pointer(unsafe.SliceData(view.Data))))
}

// preload brings into the cache a mapped view that is about to be rearranged. Memory is several times slower out of order.
func (w *worker) preload(view tensor.View) {
	if !w.isMapped(view) || view.IsDense() {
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
	if w.isMapped(view) {
		return w.copied(view)
	}
	return w.dense(view)
}

// Detached is an array whose elements a kernel of the caller's own may get.
func Detached(a Array) Array { return &detached{a} }

type detached struct{ Array }

func (d *detached) read(w *worker, box Box) (tensor.View, error) {
	view, err := d.Array.read(w, box)
	if err != nil {
		return view, err
	}
	return w.detached(view), nil
}

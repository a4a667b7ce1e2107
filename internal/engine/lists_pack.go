package engine

import (
	"github.com/tproc/tproc/tensor"
)

// runsAtOnce is how many runs a tile reads from their list at a time.
const runsAtOnce = 512

// packedItems is runs of an array's items, laid end to end.
type packedItems struct {
	described
	input Array
	runs  itemRuns
	reads int64 // that it takes to get all the runs, if those that are near each other are read together
	// inOrder is set if the runs ascend and hold much of the input. A pass then reads it from start to end.
	inOrder bool
	use     itemUse
}

func newPackedItems(input Array, shape tensor.Shape, b *runBuilder) Array {
	if shape.Count() == 0 {
		return FromBytes(input.Type(), shape, nil)
	}
	if b.count == 1 {
		return Rows(input, tensor.Range{Start: b.first, Step: 1, Count: shape[0]})
	}
	covered := interval{b.first, b.previous.end}
	p := &packedItems{described: described{typ: input.Type(), shape: shape}, input: input, runs: b.itemRuns, reads: b.reads}
	p.inOrder = b.ascending && covered.length()/maxSpanRatio <= shape[0]
	p.use = itemUse{covered, float64(covered.length()) / float64(shape[0])}
	return p
}

func (p *packedItems) read(w *worker, box Box) (tensor.View, error) {
	if w.isDry() {
		result := w.newView(box.Shape, p.typ.Size())
		w.countTemporaries(func() { p.dryRun(w, box) })
		return result, nil
	}
	wanted := box.along(0)
	start := w.mark()
	index, first, err := p.runs.holding(wanted.start, w.bytes(itemRunBytes))
	w.rewind(start)
	if err != nil {
		return tensor.View{}, err
	}
	if first.to+first.length >= wanted.end {
		return p.input.read(w, w.itemBox(first.within(wanted).source(), box.from(1)))
	}
	result := w.newView(box.Shape, p.typ.Size())
	defer w.rewind(w.mark())
	return result, w.holdingTurn(func() error { return p.copyRuns(w, result.Data, box, index) })
}

// within cuts a run to the items of the result that are wanted.
func (r itemRun) within(wanted interval) itemRun {
	to := max(r.to, wanted.start)
	return itemRun{from: r.from + to - r.to, to: to, length: min(r.to+r.length, wanted.end) - to}
}

func (r itemRun) source() interval { return interval{r.from, r.from + r.length} }

// copyRuns fills result, which holds box, from the runs that start with one at an index.
func (p *packedItems) copyRuns(w *worker, result []byte, box Box, index int64) error {
	wanted := box.along(0)
	buffer := w.bytes(runsAtOnce * itemRunBytes)
	gap, most := gapItems(p.input), sieveBytes/itemBytes(p.input)
	for done := wanted.start; done < wanted.end; {
		runs, err := p.runs.read(buffer, index)
		if err != nil {
			return err
		}
		index += int64(len(runs))
		count := 0
		for ; count < len(runs) && done < wanted.end; count++ {
			runs[count] = runs[count].within(wanted)
			done += runs[count].length
		}
		for runs = runs[:count]; len(runs) > 0; {
			near, bounds := nearRuns(runs, gap, most)
			if err := p.copyNear(w, result, box, runs[:near], bounds); err != nil {
				return err
			}
			runs = runs[near:]
		}
	}
	return nil
}

// nearRuns counts the first runs that one read of up to most items should get, and gives its bounds. It takes at least one.
func nearRuns(runs []itemRun, gap, most int64) (count int, bounds interval) {
	bounds = runs[0].source()
	for count = 1; count < len(runs); count++ {
		next := runs[count].source()
		wider := interval{min(bounds.start, next.start), max(bounds.end, next.end)}
		if bounds.distanceTo(next) > gap || wider.length() > most {
			break
		}
		bounds = wider
	}
	return count, bounds
}

// copyNear reads the input's items within bounds, and copies some runs of them to their places in result.
func (p *packedItems) copyNear(w *worker, result []byte, box Box, runs []itemRun, bounds interval) error {
	size := int64(len(result)) / box.Shape[0]
	placeOf := func(r itemRun) []byte { return result[(r.to-box.Start[0])*size:][:r.length*size] }
	if s, ok := p.input.(*stored); ok && len(runs) == 1 && s.hasPlainItems(size) {
		return s.source.readAt(w, placeOf(runs[0]), s.offset+bounds.start*size)
	}
	defer w.rewind(w.mark())
	view, err := p.input.read(w, w.itemBox(bounds, box.from(1)))
	if err != nil {
		return err
	}
	items := w.dense(view).Bytes()
	for _, r := range runs {
		copy(placeOf(r), items[(r.from-bounds.start)*size:])
	}
	return nil
}

// hasPlainItems reports whether items of a size can be read straight from the source, in any order.
func (s *stored) hasPlainItems(size int64) bool {
	return s.swapWidth <= 1 && s.source.once == nil && itemBytes(s) == size && s.view().IsDense()
}

func (p *packedItems) dryRun(w *worker, box Box) {
	r, count := w.dry, box.Shape[0]
	share := float64(count) / float64(p.shape[0])
	e := estimate{items: float64(count), calls: float64(p.reads) * share, reread: !p.inOrder}
	if !p.inOrder {
		e.calls = max(e.calls, remoteStreams+1) // an object store cannot read ahead for these
	}
	var sample interval
	switch {
	case !p.inOrder && r.load != nil: // the tiles read for themselves
	case !p.inOrder && r.worstCase:
		sample = interval{0, min(count, max(1, p.shape[0]/p.reads), p.input.Shape()[0])}
	case !p.inOrder:
		sample = interval{0, p.input.Shape()[0]}
	case r.worstCase:
		sample = p.use.sample(count)
		e.items = p.use.perElement * float64(count)
	default:
		sample = p.sourceOf(box.along(0))
		e.items = float64(sample.length())
		p.use.record(r, sample, count)
	}
	start, inPlace := w.mark(), r.inPlace
	w.noteItems(p.input, w.itemBox(sample, box.from(1)), e)
	w.rewind(start)
	r.inPlace = inPlace
	// One read is a single run, or else several within sieveBytes.
	w.bytes(max(box.Shape.Count()*int64(p.typ.Size()), sieveBytes))
	w.bytes(runsAtOnce * itemRunBytes)
}

// sourceOf gives the input's items that hold some of the result's, if the runs ascend.
func (p *packedItems) sourceOf(wanted interval) interval {
	buffer := make([]byte, itemRunBytes)
	_, first, firstErr := p.runs.holding(wanted.start, buffer)
	_, last, lastErr := p.runs.holding(wanted.end-1, buffer)
	if firstErr != nil || lastErr != nil {
		return interval{} // the pass will meet the error too
	}
	return interval{first.within(wanted).from, last.within(wanted).source().end}
}

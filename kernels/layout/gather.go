package layout

import (
	"math"
	"unsafe"
)

const (
	maxWindows = 8
	maxPasses  = 4
	// gatherStrip is how many bytes one pass covers before the next, so that they share the L1 cache.
	gatherStrip = 8 << 10
)

// pattern says how to build one vector of output by shuffling a few windows of the input. A window is one vector-sized
// load. The assembly depends on the order and sizes of these fields.
type pattern struct {
	index   [maxVector]byte // for each output byte, its position in its window
	window  [maxVector]byte // for each output byte, which window it comes from
	offsets [maxWindows]int // where each window starts, relative to the first, in ascending order
	windows int

	to, from int // offsets of the output vector and of the first window, from the start of a step
}

// cover chooses windows that contain all the sources, which are the input offsets of one vector's bytes. It returns
// false if that needs more than maxWindows.
func (p *pattern) cover(sources []int, size int) bool {
	next := math.MaxInt
	for _, source := range sources {
		next = min(next, source)
	}
	p.from = next
	for ; next != math.MaxInt; p.windows++ {
		if p.windows == maxWindows {
			return false
		}
		start := next
		p.offsets[p.windows] = start - p.from
		next = math.MaxInt
		for i, source := range sources {
			if source >= start+size {
				next = min(next, source)
			} else if source >= start {
				p.index[i], p.window[i] = byte(source-start), byte(p.windows)
			}
		}
	}
	return true
}

// withLastWindowBack gives an equal pattern whose last window starts some bytes earlier.
func (p *pattern) withLastWindowBack(bytes int) pattern {
	moved := *p
	last := p.windows - 1
	if last == 0 {
		moved.from -= bytes
	} else {
		moved.offsets[last] -= bytes
	}
	for i, window := range &p.window {
		if int(window) == last {
			moved.index[i] += byte(bytes)
		}
	}
	return moved
}

func (p *pattern) cost(size int) float32 {
	if size == maxVector {
		return 1.5 + float32(p.windows)
	}
	return 0.6 + 0.6*float32(p.windows)
}

// gather copies a job whose innermost axes form a short, contiguous stretch of output, called the period, that repeats
// along a row. That covers reversals, steps, broadcasts, and splitting or interleaving a few channels.
//
// A period of one vector or more takes several passes, each with its own pattern. Shorter periods are packed several to
// a vector, and each step overwrites the unused bytes at the end of the one before. The last vector of a row has its
// own pattern, the tail, which ends exactly at the end of the row.
type gather struct {
	size   int  // of a vector, in bytes
	inner  int  // how many of the job's axes are used by the period and the steps
	steps  axis // the loop along one row
	passes int
	pass   [maxPasses]pattern
	tail   pattern // unused if it has no windows
}

// gather runs the job with vectors of size bytes, provided that is possible at a cost per element below limit. It
// reports whether it did.
func (j *job) gather(size int, limit float32) bool {
	// Making patterns takes some cycles for each byte of a vector.
	limit -= float32(100+20*size) / float32(j.count)
	if j.width >= size || limit*float32(size) < float32(j.width) {
		return false
	}
	var g gather
	if !g.plan(j, size, limit) {
		return false
	}
	g.run(j)
	return true
}

func (g *gather) plan(j *job, size int, limit float32) bool {
	var room [maxPasses * maxVector]int
	sources := repeat(room[:1], j.width, 1)
	row := j.axes[0]
	for g.inner = 1; g.inner < j.rank; g.inner++ {
		if len(sources) >= size || row.to != len(sources) || row.n*row.to > maxPasses*size {
			break
		}
		sources = repeat(sources, row.n, row.from)
		row = j.axes[g.inner]
	}
	g.size = size
	period := len(sources)
	if period >= size && !g.planPasses(sources, row) || period < size && !g.planPacked(sources, row) {
		return false
	}
	var cost float32
	for i := range g.passes {
		cost += g.pass[i].cost(size) * float32(g.steps.n)
	}
	if g.tail.windows > 0 {
		cost += g.tail.cost(size)
	}
	return cost*float32(j.width) < limit*float32(period*row.n)
}

func (g *gather) planPasses(sources []int, row axis) bool {
	g.steps = row
	for start := 0; start < len(sources); start += g.size {
		p := &g.pass[g.passes]
		g.passes++
		p.to = min(start, len(sources)-g.size)
		if !p.cover(sources[p.to:p.to+g.size], g.size) {
			return false
		}
	}
	return true
}

func (g *gather) planPacked(sources []int, row axis) bool {
	period := len(sources)
	last := row.n*period - g.size // where the last vector starts
	if row.to != period || last < 0 {
		return false
	}
	packed := g.size / period
	g.steps = axis{last/(packed*period) + 1, packed * period, packed * row.from}
	g.passes = 1
	sources = repeat(sources, packed+2, row.from)
	if !g.pass[0].cover(sources[:g.steps.to], g.size) {
		return false
	}
	if g.steps.n*g.steps.to == row.n*period {
		return true
	}
	covered := g.tail.cover(sources[last%period:][:g.size], g.size)
	g.tail.to = last
	g.tail.from += last / period * row.from
	return covered
}

func (g *gather) run(j *job) {
	if span := j.srcEnd - j.srcStart; span < 2*g.size {
		// A window could reach outside so short an input, so work from a padded copy.
		var room [3 * maxVector]byte
		copy(room[:], unsafe.Slice((*byte)(unsafe.Add(j.src, j.srcStart)), span))
		padded := *j
		padded.src = unsafe.Pointer(&room)
		padded.from = j.from - j.srcStart
		padded.srcStart = 0
		padded.srcEnd = len(room)
		g.runRows(&padded)
		return
	}
	g.runRows(j)
}

func (g *gather) runRows(j *job) {
	rows, outer := loops(j.axes[g.inner:j.rank]).nearestFirst().pop()
	steps := g.steps
	stepBytes := max(g.passes*g.size, min(abs(steps.from), maxWindows*g.size))
	stepStrip := steps.n
	if g.passes > 1 || rows.n > 1 && abs(rows.from) < abs(steps.from) {
		stepStrip = min(steps.n, gatherStrip/stepBytes)
	}
	rowStrip := max(maxWindows, gatherStrip/(stepStrip*stepBytes))
	outer.each(j.to, j.from, func(to, from int) {
		for r := 0; r < rows.n; r += rowStrip {
			to, from, rows := to+r*rows.to, from+r*rows.from, rows.slice(r, rowStrip)
			for s := 0; s < steps.n; s += stepStrip {
				for i := range g.passes {
					g.apply(j, &g.pass[i], to+s*steps.to, from+s*steps.from, steps.slice(s, stepStrip), rows)
				}
			}
			if g.tail.windows > 0 {
				g.apply(j, &g.tail, to, from, axis{n: 1}, rows)
			}
		}
	})
}

// apply runs a pattern over the two loops a and b, each in ascending order. If the last window would read past the end
// of the input, it is moved back. If it would then read before the start, the longer loop is split in two, and each
// half is tried again.
func (g *gather) apply(j *job, p *pattern, to, from int, a, b axis) {
	lastWindow := from + p.from + p.offsets[p.windows-1]
	excess := lastWindow + a.above() + b.above() + g.size - j.srcEnd
	if excess > 0 && lastWindow-a.below()-b.below()-excess < j.srcStart {
		if a.above()+a.below() > b.above()+b.below() {
			a, b = b, a
		}
		half := b.n / 2
		g.apply(j, p, to, from, a, b.slice(0, half))
		g.apply(j, p, to+half*b.to, from+half*b.from, a, b.slice(half, b.n))
		return
	}
	if excess > 0 {
		moved := p.withLastWindowBack(excess)
		p = &moved
	}
	if a.n < 4 && b.n > a.n {
		a, b = b, a
	}
	gatherVectors(g.size, (*byte)(unsafe.Add(j.dst, to+p.to)), (*byte)(unsafe.Add(j.src, from+p.from)), p, a, b)
}

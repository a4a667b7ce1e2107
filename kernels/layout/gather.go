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

// pattern says how to build one vector of output from a few vector-sized windows of the input.
// The assembly knows its layout.
type pattern struct {
	index   [maxVector]byte // of each output byte in its window
	window  [maxVector]byte // that each output byte comes from
	offsets [maxWindows]int // of the windows from the first, ascending
	windows int

	to, from int // of the vector and the first window, from the start of a step
}

// cover places windows over the input offsets of a vector's bytes. It is false if too many are needed.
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
		p.offsets[p.windows], next = start-p.from, math.MaxInt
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

// gather copies a job whose innermost axes make a short contiguous period of the output. That takes in
// reversals, steps, broadcasts, and the splitting and joining of a few channels.
//
// A period of a vector or more is covered by several passes. Shorter ones are packed into one vector,
// whose spare bytes the next step overwrites; a tail, flush with the end of the row, ends that chain.
type gather struct {
	size   int  // of a vector
	inner  int  // how many of the job's axes the period and the steps take
	steps  axis // along a row
	passes int
	pass   [maxPasses]pattern
	tail   pattern // unused if it has no windows
}

// gather runs the job with vectors of a size, if it can at a cost an element below limit.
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
		sources, row = repeat(sources, row.n, row.from), j.axes[g.inner]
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
	g.steps, g.passes = axis{last/(packed*period) + 1, packed * period, packed * row.from}, 1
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
		// So short an input leaves the windows no room.
		var room [3 * maxVector]byte
		copy(room[:], unsafe.Slice((*byte)(unsafe.Add(j.src, j.srcStart)), span))
		padded := *j
		padded.src, padded.from, padded.srcStart, padded.srcEnd = unsafe.Pointer(&room), j.from-j.srcStart, 0, len(room)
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
			to, from, rows := to+r*rows.to, from+r*rows.from, rows.part(r, rowStrip)
			for s := 0; s < steps.n; s += stepStrip {
				for i := range g.passes {
					g.apply(j, &g.pass[i], to+s*steps.to, from+s*steps.from, steps.part(s, stepStrip), rows)
				}
			}
			if g.tail.windows > 0 {
				g.apply(j, &g.tail, to, from, axis{n: 1}, rows)
			}
		}
	})
}

// apply runs a pattern over two loops, each in ascending order. A last window that would pass the end
// of the input moves back. Where it would then pass the start, the loops are halved.
func (g *gather) apply(j *job, p *pattern, to, from int, a, b axis) {
	lastWindow := from + p.from + p.offsets[p.windows-1]
	excess := lastWindow + a.above() + b.above() + g.size - j.srcEnd
	if excess > 0 && lastWindow-a.below()-b.below()-excess < j.srcStart {
		if a.above()+a.below() > b.above()+b.below() {
			a, b = b, a
		}
		half := b.n / 2
		g.apply(j, p, to, from, a, b.part(0, half))
		g.apply(j, p, to+half*b.to, from+half*b.from, a, b.part(half, b.n))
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

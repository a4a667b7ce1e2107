package layout

import "unsafe"

const (
	// longSide is the length, in elements, at which no more axes are added to a side.
	longSide = 64
	// maxSide is the most elements of a side that one call of a kernel covers.
	maxSide = 256
)

// side is one dimension of the matrix being transposed: a chain of axes that together are contiguous in one of the two
// buffers. A table gives the offset of each of its elements in the other buffer, so several short axes work as well as
// one long one.
type side struct {
	length int // in elements
	axes   int
	chain  [7]uint8 // innermost first; each axis at least doubles the length
}

// transposition copies a job whose input and output are contiguous along different axes.
type transposition struct {
	write, read side
	taken       uint64 // a bit for each axis of the job that is in a side
	size        int    // of the vectors stored
	inWords     bool   // whether plain Go does the work
}

// plan chooses the two sides and the vector size, which is at most largest bytes. It returns false if no kernel fits
// the job.
func (t *transposition) plan(j *job, largest int) bool {
	if j.width > 8 || j.width&(j.width-1) != 0 {
		return false
	}
	t.write.length, t.read.length = 1, 1
	// An axis that would extend both sides goes to the shorter.
	for t.write.length <= t.read.length && t.extend(j, &t.write) || t.extend(j, &t.read) || t.extend(j, &t.write) {
	}
	t.size = largest
	t.inWords = largest == wordSize
	for t.size > t.write.length*j.width {
		t.size /= 2
	}
	if t.read.length*j.width < 16 {
		t.size = min(t.size, 8)
	}
	return t.size >= 16 || t.size == 8 && j.width <= 2 && t.read.length*j.width >= 8
}

func (t *transposition) extend(j *job, s *side) bool {
	if s.length >= longSide {
		return false
	}
	for i, a := range j.axes[:j.rank] {
		stride := a.to
		if s == &t.read {
			stride = abs(a.from)
		}
		if stride == s.length*j.width && t.taken&(1<<i) == 0 {
			t.taken |= 1 << i
			s.chain[s.axes] = uint8(i)
			s.axes++
			s.length *= a.n
			return true
		}
	}
	return false
}

func (t *transposition) cost(j *job) float32 {
	stored, loaded := t.size/j.width, min(t.size, 16)/j.width
	blocks := ((t.write.length + stored - 1) / stored) * ((t.read.length + loaded - 1) / loaded)
	perVector := 1.5 + float32(t.size)/24
	area := min(t.write.length, maxSide) * min(t.read.length, maxSide)
	return perVector*float32(blocks*loaded)/float32(t.write.length*t.read.length) + 30/float32(area)
}

// cut is a side divided along its outermost axis into chunks that share one table of offsets.
type cut struct {
	outer axis
	inner int // elements in one step of outer
	chunk int // steps of outer in one chunk
	least int // steps of outer needed to fill one block of the kernel
}

// cut divides the side into chunks of about length elements, and fills table with the offsets of one chunk's elements.
// The function pick selects the input or the output stride of an axis.
func (s *side) cut(j *job, table *[maxSide]int, length, block int, pick func(axis) int) cut {
	offsets := table[:1]
	for _, i := range s.chain[:s.axes-1] {
		offsets = repeat(offsets, j.axes[i].n, pick(j.axes[i]))
	}
	c := cut{outer: j.axes[s.chain[s.axes-1]], inner: len(offsets)}
	c.least = (block + c.inner - 1) / c.inner
	c.chunk = max(c.least, length/c.inner)
	if c.chunk*c.inner&(block-1) != 0 && length*j.width > cacheLine {
		// Every chunk would end in a partial block, so use as few chunks as possible.
		c.chunk = maxSide / c.inner
	}
	repeat(offsets, min(c.chunk, c.outer.n), pick(c.outer))
	return c
}

// at returns the offsets and the length of the chunk that starts at step. If the last chunk is too short for a block,
// it starts earlier, and overlaps the one before.
func (c *cut) at(step int) (to, from, elements int) {
	step = min(step, c.outer.n-c.least)
	return step * c.outer.to, step * c.outer.from, min(c.chunk, c.outer.n-step) * c.inner
}

// openRows is how many rows of the output to work on at once. Their current lines must stay in the L1 cache.
func (t *transposition) openRows(j *job, streams bool) int {
	if t.write.length*j.width <= 2*cacheLine {
		return maxSide
	}
	if streams {
		return 2 * cacheLine / j.width
	}
	if sets := cacheSets(j.axes[t.read.chain[0]].to); sets <= 8 {
		return min(cacheWays*sets, cacheLine/j.width)
	}
	return maxSide / j.width
}

// streams reports whether to use non-temporal stores, which bypass the caches. They pay off when whole cache lines are
// written to a large output whose rows would evict each other.
func (t *transposition) streams(j *job) bool {
	if t.size != cacheLine || j.dstSpan < streamSpan {
		return false
	}
	for _, i := range t.read.chain[:t.read.axes] {
		if j.axes[i].to%(cacheWay/4) != 0 {
			return false
		}
	}
	return (uintptr(j.dst)+uintptr(j.to))%cacheLine == 0 && t.write.length*j.width%cacheLine == 0
}

// thrashes reports whether the rows that one block loads evict each other before their lines are used up.
func (t *transposition) thrashes(j *job) bool {
	rows := t.size / j.width
	return rows > 2*cacheWays && rows > 2*cacheWays*cacheSets(j.axes[t.write.chain[0]].from)
}

func (t *transposition) run(j *job) {
	// Kernels read forwards, so a reversed axis of the input becomes one of the output.
	for _, i := range t.read.chain[:t.read.axes] {
		if a := &j.axes[i]; a.from < 0 {
			j.to, j.from = j.to+(a.n-1)*a.to, j.from+(a.n-1)*a.from
			a.to, a.from = -a.to, -a.from
		}
	}
	streams := t.streams(j)
	var srcRows, dstRows [maxSide]int
	write := t.write.cut(j, &srcRows, maxSide, t.size/j.width, func(a axis) int { return a.from })
	read := t.read.cut(j, &dstRows, t.openRows(j, streams), min(t.size, 16)/j.width, func(a axis) int { return a.to })
	outer := loops(j.axes[:0])
	for i, a := range j.axes[:j.rank] {
		if t.taken&(1<<i) == 0 {
			outer = outer[:len(outer)+1]
			outer[len(outer)-1] = a
		}
	}
	outer.nearestFirst().each(j.to, j.from, func(to, from int) {
		for r := 0; r < read.outer.n; r += read.chunk {
			readTo, readFrom, columns := read.at(r)
			for w := 0; w < write.outer.n; w += write.chunk {
				writeTo, writeFrom, rows := write.at(w)
				dst, src := unsafe.Add(j.dst, to+readTo+writeTo), unsafe.Add(j.src, from+readFrom+writeFrom)
				if t.inWords {
					transposeWords(j.width, dst, src, dstRows[:columns], srcRows[:rows])
				} else {
					stream := streams && (uintptr(dst)|uintptr(rows*j.width))%cacheLine == 0
					transposeVectors(t.size, j.width, (*byte)(dst), (*byte)(src), dstRows[:columns], srcRows[:rows], j.cold, stream)
				}
			}
		}
	})
}

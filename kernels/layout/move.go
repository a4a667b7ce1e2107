package layout

import "unsafe"

const (
	// shortLoop is the extent below which a loop's overhead outweighs its moves.
	shortLoop = 8
	// moveStrip is how many far-apart cache lines an inner loop may touch before the outer loop comes back to them.
	moveStrip = 32
)

func (j *job) moveCost() float32 {
	if j.width&(j.width-1) == 0 && j.width <= 16 {
		return 1.2
	}
	return 1.8
}

// move copies one element at a time.
func (j *job) move() {
	a, outer := loops(j.axes[:j.rank]).pop()
	if j.count < fewElements || j.width >= 4*cacheLine {
		b, outer := outer.pop()
		c, outer := outer.pop()
		outer.each(j.to, j.from, func(to, from int) { j.moveBox(to, from, a, b, c) })
		return
	}
	b, outer := outer.nearestFirst().pop()
	c, outer := outer.pop()
	strip := a.n
	switch {
	case a.n < shortLoop && b.n > 2*a.n:
		a, b = b, a
		strip = max(moveStrip, cacheWay/max(a.to, abs(a.from)))
	case b.from != 0 && abs(b.from) < min(cacheLine, abs(a.from)):
		strip = max(min(moveStrip, cacheWays*cacheSets(a.from)), cacheWay/abs(a.from))
	}
	outer.each(j.to, j.from, func(to, from int) {
		if strip >= a.n {
			j.moveBox(to, from, a, b, c)
			return
		}
		strips := axis{a.n / strip, strip * a.to, strip * a.from}
		for range c.n {
			j.moveBox(to, from, a.slice(0, strip), b, strips)
			if done := strips.n * strip; done < a.n {
				j.moveBox(to+done*a.to, from+done*a.from, a.slice(done, strip), b, axis{n: 1})
			}
			to += c.to
			from += c.from
		}
	})
}

// moveCold copies long elements with prefetching, because the hardware cannot predict where the next ones start. It
// prefetches the input if that is not in the caches, and otherwise the output.
func (j *job) moveCold() {
	rows, outer := loops(j.axes[:j.rank]).pop()
	next, steps := rows, (prefetchBytes+j.width-1)/j.width
	if len(outer) > 0 && rows.n < 4*steps {
		next, steps = outer[0], (steps+rows.n-1)/rows.n
	}
	outer.each(j.to, j.from, func(to, from int) {
		dst, src := unsafe.Add(j.dst, to), unsafe.Add(j.src, from)
		ahead, aheadStep := uintptr(dst)+uintptr(steps*next.to), rows.to
		if j.cold {
			ahead, aheadStep = uintptr(src)+uintptr(steps*next.from), rows.from
		}
		moveAhead((*byte)(dst), (*byte)(src), j.width, rows.n, rows.to, rows.from, ahead, aheadStep)
	})
}

// moveBox copies three nested loops, a innermost.
func (j *job) moveBox(to, from int, a, b, c axis) {
	for range c.n {
		dst, src := unsafe.Add(j.dst, to), unsafe.Add(j.src, from)
		switch w := j.width; {
		case w == 1:
			moveWhole[[1]byte](dst, src, a, b)
		case w == 2:
			moveWhole[[2]byte](dst, src, a, b)
		case w == 4:
			moveWhole[[4]byte](dst, src, a, b)
		case w == 8:
			moveWhole[[8]byte](dst, src, a, b)
		case w == 16:
			moveWhole[[16]byte](dst, src, a, b)
		case w < 4:
			moveEnds[[2]byte](dst, src, a, b, w-2)
		case w < 8:
			moveEnds[[4]byte](dst, src, a, b, w-4)
		case w < 16:
			moveEnds[[8]byte](dst, src, a, b, w-8)
		case w <= 32:
			moveEnds[[16]byte](dst, src, a, b, w-16)
		case w <= 192:
			moveShortRows(dst, src, a, b, w)
		default:
			moveRows(dst, src, a, b, w)
		}
		to += c.to
		from += c.from
	}
}

// piece is what one assignment moves. Byte arrays need no alignment.
type piece interface {
	[1]byte | [2]byte | [4]byte | [8]byte | [16]byte
}

// moveWhole copies elements that are one piece each.
//
//go:noinline
func moveWhole[T piece](dst, src unsafe.Pointer, a, b axis) {
	for row := range b.n {
		to, from, n := row*b.to, row*b.from, a.n
		for ; n >= 2; n -= 2 {
			*(*T)(unsafe.Add(dst, to)) = *(*T)(unsafe.Add(src, from))
			*(*T)(unsafe.Add(dst, to+a.to)) = *(*T)(unsafe.Add(src, from+a.from))
			to += 2 * a.to
			from += 2 * a.from
		}
		if n > 0 {
			*(*T)(unsafe.Add(dst, to)) = *(*T)(unsafe.Add(src, from))
		}
	}
}

// moveEnds copies each element as two pieces that may overlap, the second at offset last.
//
//go:noinline
func moveEnds[T piece](dst, src unsafe.Pointer, a, b axis, last int) {
	for row := range b.n {
		to, from := row*b.to, row*b.from
		for n := a.n; n > 0; n-- {
			d, s := unsafe.Add(dst, to), unsafe.Add(src, from)
			*(*T)(d) = *(*T)(s)
			*(*T)(unsafe.Add(d, last)) = *(*T)(unsafe.Add(s, last))
			to += a.to
			from += a.from
		}
	}
}

// moveShortRows copies elements of more than 32 bytes that are still too short to be worth a call to copy.
func moveShortRows(dst, src unsafe.Pointer, a, b axis, width int) {
	move := func(dst, src unsafe.Pointer, offset int) {
		*(*[16]byte)(unsafe.Add(dst, offset)) = *(*[16]byte)(unsafe.Add(src, offset))
	}
	last := width - 32
	for row := range b.n {
		to, from := row*b.to, row*b.from
		for n := a.n; n > 0; n-- {
			d, s := unsafe.Add(dst, to), unsafe.Add(src, from)
			for i := 0; i < last; i += 32 {
				move(d, s, i)
				move(d, s, i+16)
			}
			move(d, s, last)
			move(d, s, last+16)
			to += a.to
			from += a.from
		}
	}
}

func moveRows(dst, src unsafe.Pointer, a, b axis, width int) {
	for row := range b.n {
		to, from := row*b.to, row*b.from
		for range a.n {
			copy(unsafe.Slice((*byte)(unsafe.Add(dst, to)), width), unsafe.Slice((*byte)(unsafe.Add(src, from)), width))
			to += a.to
			from += a.from
		}
	}
}

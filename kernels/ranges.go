package kernels

import "math"

// RangeGroups widens [low[i], high[i]] to include the i-th run of group values of x. The last run may be short. NaN is
// skipped, and a result of zero is always +0.
func RangeGroups(low, high, x []float32, group int) {
	if len(x) == 0 {
		return
	}
	if group == 1 {
		RangeRows(low[:len(x)], high[:len(x)], x)
		return
	}
	whole := len(x) / group
	rangeWholeGroups(low[:whole], high[:whole], x, group)
	if rest := x[whole*group:]; len(rest) > 0 {
		rangeWholeGroups(low[whole:whole+1], high[whole:whole+1], rest, len(rest))
	}
}

func rangeWholeGroups(low, high, x []float32, group int) {
	a := arguments{src: address(x), first: address(low), second: address(high), group: group}
	switch {
	case len(low) == 0 || vectorPart(len(x), 4) == 0:
	case group >= vectorStep:
		a.n = len(low)
		a.step = firstMove(group, vectorStep)
		rangeGroupsWide.run(&a)
	default:
		// The kernel reads four values at a time, and turns those past a group's end into NaN.
		var beyond [4]uint32
		for lane := group; lane < 4; lane++ {
			beyond[lane] = math.MaxUint32
		}
		a.dst = address(beyond[:])
		a.step = firstMove(group, 4)
		if a.n = min(len(low), (len(x)-max(0, 4-group))/group); a.n > 0 {
			rangeGroupsNarrow.run(&a)
		}
	}
	for i := a.n; i < len(low); i++ {
		least, greatest := low[i], high[i]
		for _, v := range x[i*group:][:group] {
			least, greatest = lesser(v, least), greater(v, greatest)
		}
		low[i], high[i] = unsignedZero(least), unsignedZero(greatest)
	}
}

// RangeRows widens [low[i], high[i]] to include column i of x, whose rows have len(low) values. NaN is skipped, and a
// result of zero is always +0.
func RangeRows(low, high, x []float32) {
	columns := len(low)
	if columns == 0 {
		return
	}
	high = high[:columns]
	x = x[:len(x)/columns*columns]
	if columns < shortRow && vectorPart(len(x), vectorStep) > 0 {
		x = rangeShortRows(low, high, x)
	}
	if len(x) > 0 && vectorPart(columns, vectorStep) > 0 {
		rangeLongRows(low, high, x)
		return
	}
	for ; len(x) > 0; x = x[columns:] {
		for i, v := range x[:columns] {
			low[i], high[i] = unsignedZero(lesser(v, low[i])), unsignedZero(greater(v, high[i]))
		}
	}
}

func rangeLongRows(low, high, x []float32) {
	rangeRows.run(&arguments{
		src: address(x), first: address(low), second: address(high),
		n: len(x), group: len(low), step: firstMove(len(low), vectorStep),
	})
}

// firstMove is how far a kernel that reads width values at a time advances after its first read, so that its last read
// ends exactly at n. The first two reads may overlap, which does not affect a minimum or maximum.
func firstMove(n, width int) int { return (n-1)%width + 1 }

const shortRow = vectorStep

// rangeShortRows treats several short rows as one long row that fills whole vectors. It returns the rows that are left.
func rangeShortRows(low, high, x []float32) []float32 {
	columns := len(low)
	joined := columns
	for joined%vectorStep != 0 || joined < 4*vectorStep {
		joined *= 2
	}
	if len(x) < 2*joined {
		return x
	}
	var buffers [2][shortRow*vectorStep + cacheLineSlack]float32
	lows, highs := onCacheLine(buffers[0][:])[:joined], onCacheLine(buffers[1][:])[:joined]
	for i := 0; i < joined; i += columns {
		copy(lows[i:], low)
		copy(highs[i:], high)
	}
	n := len(x) / joined * joined
	rangeLongRows(lows, highs, x[:n])
	for ; len(lows) > 0; lows, highs = lows[columns:], highs[columns:] {
		for i := range low {
			low[i], high[i] = unsignedZero(lesser(lows[i], low[i])), unsignedZero(greater(highs[i], high[i]))
		}
	}
	return x[n:]
}

// lesser gives b if a is NaN, unlike min.
func lesser[T number](a, b T) T {
	if a < b {
		return a
	}
	return b
}

// greater gives b if a is NaN, unlike max.
func greater[T number](a, b T) T {
	if a > b {
		return a
	}
	return b
}

// unsignedZero turns -0 into +0, so that a result does not depend on which of the two came first.
func unsignedZero[T float](v T) T {
	if v == 0 {
		return 0
	}
	return v
}

package kernels

import "math"

// rangeKernels are the vector kernels that find ranges in one FloatFormat.
type rangeKernels struct {
	wide, narrow       kernel // take one group at a time: of at least a vector step, or of less
	batches, halfSteps kernel // take rangeBatch groups at a time: of at least a vector step, or of half a step
	rows               kernel
}

var rangeKernelsOf = [formatCount]rangeKernels{
	formatFloat32: {rangeGroupsWide, rangeGroupsNarrow, rangeBatches, rangeHalfSteps, rangeRows},
	formatFloat16: {
		rangeGroupsWideFromFloat16, rangeGroupsNarrowFromFloat16, rangeBatchesFromFloat16, rangeHalfStepsFromFloat16,
		rangeRowsFromFloat16,
	},
	formatBFloat16: {
		rangeGroupsWideFromBFloat16, rangeGroupsNarrowFromBFloat16, rangeBatchesFromBFloat16, rangeHalfStepsFromBFloat16,
		rangeRowsFromBFloat16,
	},
}

const (
	// rangeBatch is the number of lanes in the widest vector.
	rangeBatch = 16
	// Groups longer than longestBatched gain nothing from batches, since reducing their lanes is little of their cost.
	longestBatched = 256
)

// RangeGroups widens [low[i], high[i]] to include the i-th run of group values of x. Each range must include zero
// already. The last run may be short. NaN is skipped, and a result of zero is always +0.
func RangeGroups(low, high []float32, x Floats, group int) {
	n := x.Len()
	if group == 1 {
		RangeRows(low[:n], high[:n], x)
		return
	}
	whole := n / group
	done := rangeInBatches(low[:whole], high[:whole], x, group)
	if done < whole {
		rangeOneByOne(low[done:whole], high[done:whole], x.from(done*group), group)
	}
	if rest := x.from(whole * group); rest.Len() > 0 {
		rangeOneByOne(low[whole:whole+1], high[whole:whole+1], rest, rest.Len())
	}
}

// rangeInBatches finds the ranges of as many whole batches of groups as it can, and returns how many groups that is.
func rangeInBatches(low, high []float32, x Floats, group int) (done int) {
	k := rangeKernelsOf[x.format].batches
	if group == vectorStep/2 {
		k = rangeKernelsOf[x.format].halfSteps
	} else if group < vectorStep || group > longestBatched {
		return 0
	}
	done = vectorPart(len(low), rangeBatch)
	if done > 0 {
		k.run(&arguments{
			src: x.address(), first: address(low), second: address(high),
			n: done, group: group, step: firstMove(group, vectorStep),
		})
	}
	return done
}

func rangeOneByOne(low, high []float32, x Floats, group int) {
	a := arguments{src: x.address(), first: address(low), second: address(high), group: group}
	switch {
	case vectorPart(x.Len(), 4) == 0:
	case group >= vectorStep:
		a.n = len(low)
		a.step = firstMove(group, vectorStep)
		rangeKernelsOf[x.format].wide.run(&a)
	default:
		// The kernel reads four values at a time, and turns those past a group's end into NaN.
		var beyond [4]uint32
		for lane := group; lane < 4; lane++ {
			beyond[lane] = math.MaxUint32
		}
		a.dst = address(beyond[:])
		a.step = firstMove(group, 4)
		if a.n = min(len(low), (x.Len()-max(0, 4-group))/group); a.n > 0 {
			rangeKernelsOf[x.format].narrow.run(&a)
		}
	}
	if a.n < len(low) {
		rangeGroupsPlain(low[a.n:], high[a.n:], x.Slice(a.n*group, len(low)*group), group)
	}
}

func rangeGroupsPlain(low, high []float32, x Floats, group int) {
	var strip plainStrip
	var values []float32 // widened, and not yet seen
	for i := range low {
		least, greatest := low[i], high[i]
		for left := group; left > 0; {
			if len(values) == 0 {
				values = x.from((i+1)*group - left).widened(&strip)
			}
			n := min(left, len(values))
			for _, v := range values[:n] {
				least, greatest = lesser(v, least), greater(v, greatest)
			}
			values = values[n:]
			left -= n
		}
		low[i], high[i] = unsignedZero(least), unsignedZero(greatest)
	}
}

// RangeRows widens [low[i], high[i]] to include column i of x, whose rows have len(low) values. NaN is skipped, and a
// result of zero is always +0.
func RangeRows(low, high []float32, x Floats) {
	columns := len(low)
	if columns == 0 {
		return
	}
	high = high[:columns]
	x = x.Slice(0, x.Len()/columns*columns)
	if columns < shortRow && vectorPart(x.Len(), vectorStep) > 0 {
		x = rangeShortRows(low, high, x)
	}
	switch {
	case x.Len() == 0:
	case vectorPart(columns, vectorStep) > 0:
		rangeLongRows(low, high, x)
	default:
		rangeRowsPlain(low, high, x)
	}
}

func rangeRowsPlain(low, high []float32, x Floats) {
	var strip plainStrip
	for start := 0; start < x.Len(); {
		column := start % len(low)
		values := x.Slice(start, start-column+len(low)).widened(&strip)
		lows, highs := low[column:][:len(values)], high[column:][:len(values)]
		for i, v := range values {
			lows[i], highs[i] = unsignedZero(lesser(v, lows[i])), unsignedZero(greater(v, highs[i]))
		}
		start += len(values)
	}
}

func rangeLongRows(low, high []float32, x Floats) {
	rangeKernelsOf[x.format].rows.run(&arguments{
		src: x.address(), first: address(low), second: address(high),
		n: x.Len(), group: len(low), step: firstMove(len(low), vectorStep),
	})
}

// firstMove is how far a kernel that reads width values at a time advances after its first read, so that its last read
// ends exactly at n. The first two reads may overlap, which does not affect a minimum or maximum.
func firstMove(n, width int) int { return (n-1)%width + 1 }

const shortRow = vectorStep

// rangeShortRows treats several short rows as one long row that fills whole vectors. It returns the rows that are left.
func rangeShortRows(low, high []float32, x Floats) Floats {
	columns := len(low)
	joined := columns
	for joined%vectorStep != 0 || joined < 4*vectorStep {
		joined *= 2
	}
	if x.Len() < 2*joined {
		return x
	}
	var buffers [2][shortRow*vectorStep + cacheLineSlack]float32
	lows, highs := onCacheLine(buffers[0][:])[:joined], onCacheLine(buffers[1][:])[:joined]
	for i := 0; i < joined; i += columns {
		copy(lows[i:], low)
		copy(highs[i:], high)
	}
	n := x.Len() / joined * joined
	rangeLongRows(lows, highs, x.Slice(0, n))
	for ; len(lows) > 0; lows, highs = lows[columns:], highs[columns:] {
		for i := range low {
			low[i], high[i] = unsignedZero(lesser(lows[i], low[i])), unsignedZero(greater(highs[i], high[i]))
		}
	}
	return x.from(n)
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

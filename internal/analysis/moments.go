package analysis

import (
	"math"
	"math/big"
	"slices"
	"sync"

	"github.com/tproc/tproc/kernels"
)

// moments merges the summaries of tiles. The result has the same bits whatever order they arrive in.
type moments struct {
	mu              sync.Mutex
	kernels.Summary          // only its counts and extremes are used
	sum             exactSum // of the values
	// With n and mean those of one tile, roundings is Σ (n·mean - sum), and squares is Σ (squared deviations + n·mean²).
	roundings, squares exactSum
}

func (m *moments) add(tile kernels.Summary) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Count == 0 {
		m.Min, m.Max = tile.Min, tile.Max
	}
	m.Count += tile.Count
	m.Zeros += tile.Zeros
	m.NaN += tile.NaN
	m.PosInf += tile.PosInf
	m.NegInf += tile.NegInf
	if tile.Count == 0 {
		return
	}
	m.Min, m.Max = min(m.Min, tile.Min), max(m.Max, tile.Max)
	count := float64(tile.Count)
	mean := tile.Sum / count
	m.sum.add(tile.Sum)
	if rounding := math.FMA(count, mean, -tile.Sum); rounding != 0 {
		m.roundings.add(rounding)
	}
	m.squares.add(count, mean, mean)
	m.squares.add(tile.SquaredDeviations)
}

func (m *moments) meanAndDeviation() (mean, deviation Float) {
	if m.Min == m.Max {
		return Float(m.Min), 0
	}
	// With means = Σ n·mean, the variance is (count·squares - means²) / count², and that difference is exact.
	count := new(big.Float).SetInt64(m.Count)
	means, squares := m.sum.value(), m.squares.value()
	means.Add(means, m.roundings.value())
	squares.Mul(squares, count).Sub(squares, means.Mul(means, means))
	const roundingBits = 128
	variance := rounded(new(big.Float).SetPrec(roundingBits).Quo(squares, count), m.Count) + m.squares.overflow
	return Float(m.sum.over(m.Count)), Float(math.Sqrt(math.Abs(variance)))
}

// extremes tracks the exact minimum and maximum of 64-bit integers, which float64 would round.
type extremes[T wideInteger] struct{ low, high T }

const stripLength = 8192

var strips = sync.Pool{New: func() any { return new([stripLength]float64) }}

func (e *extremes[T]) add(m *moments, tile []T) {
	strip := strips.Get().(*[stripLength]float64)
	defer strips.Put(strip)
	low, high := tile[0], tile[0]
	for chunk := range slices.Chunk(tile, stripLength) {
		for i, v := range chunk {
			low, high = min(low, v), max(high, v)
			strip[i] = float64(v)
		}
		m.add(kernels.Summarize64(strip[:len(chunk)]))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	e.low, e.high = min(e.low, low), max(e.high, high)
}

package analysis

import (
	"math"
	"slices"
	"sync"

	"github.com/tproc/tproc/kernels"
)

// moments merges the summaries of tiles. The result has the same bits whatever order they arrive in.
type moments struct {
	mu              sync.Mutex
	kernels.Summary          // only its counts and extremes are used
	sum             exactSum // of the values
	// With n and mean those of one tile, means is Σ n·mean, and squares is Σ (squared deviations + n·mean²).
	means, squares exactSum
}

func (m *moments) add(tile kernels.Summary) {
	m.mu.Lock()
	defer m.mu.Unlock()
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
	m.means.add(count, mean)
	m.squares.add(count, mean, mean)
	m.squares.add(tile.SquaredDeviations)
}

func (m *moments) meanAndDeviation() (mean, deviation Float) {
	if m.Min == m.Max {
		return Float(m.Min), 0
	}
	centre := &m.means.sum
	centre.Mul(centre, centre).Quo(centre, m.means.factor.SetInt64(m.Count))
	m.squares.sum.Sub(&m.squares.sum, centre)
	return Float(m.sum.over(m.Count)), Float(math.Sqrt(math.Abs(m.squares.over(m.Count))))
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

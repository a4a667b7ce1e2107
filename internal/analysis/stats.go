package analysis

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Statistics describes the values of one tensor; for codes, the values that they stand for.
type Statistics struct {
	File  string       `json:"file"`
	Name  string       `json:"name"`
	Type  tensor.Type  `json:"dtype"`
	Shape tensor.Shape `json:"shape"`
	// Skipped says why the elements were not read as numbers.
	Skipped string `json:"skipped,omitempty"`
	Count   int64  `json:"count"`
	Zeros   int64  `json:"zeros"`
	NaN     int64  `json:"nan"`
	PosInf  int64  `json:"posinf"`
	NegInf  int64  `json:"neginf"`
	// Spread is nil if no value is finite.
	*Spread
}

// Spread describes the finite values of a tensor.
type Spread struct {
	Min       Number    `json:"min"`
	Max       Number    `json:"max"`
	Mean      Float     `json:"mean"`
	Deviation Float     `json:"std"` // of the population, as np.std has it
	Histogram Histogram `json:"histogram"`
}

// samplesInFlight bounds the values in the samples of all tensors that are being read.
const samplesInFlight = 8 * SampleSize

var errNoTensors = errors.New("it holds no tensor; tproc inspect shows what it holds")

// Stats reads each tensor of a catalog once, and gives it a histogram of up to bins bins.
// An input that cannot be read does not stop the others: its error is among the failures.
func Stats(ctx context.Context, c *catalog.Catalog, bins int) (tensors []*Statistics, failures []error, err error) {
	var files turns
	room := newAllowance(c)
	sampling := semaphore.NewWeighted(samplesInFlight)
	results, failures, err := eachFile(ctx, c, func(file *catalog.Contents) ([]*Statistics, error) {
		if err := room.spendOn(file, 8*bins); err != nil {
			return nil, err
		}
		defer files.take(file.Size > largeFile)()
		return fileStats(ctx, c, file, max(bins, 1), sampling)
	})
	if tensors = slices.Concat(results...); err == nil && len(tensors) == 0 && len(failures) == 0 {
		name, _ := c.Name(0)
		err = &errs.Error{File: name, Err: errNoTensors}
	}
	return tensors, failures, err
}

func fileStats(ctx context.Context, c *catalog.Catalog, file *catalog.Contents, bins int, sampling *semaphore.Weighted) ([]*Statistics, error) {
	var tensors turns
	results := make([]*Statistics, len(file.Tensors))
	return results, c.ForEach(ctx, len(results), func(i int) error {
		t := file.Tensors[i]
		defer tensors.take(isLarge(t))()
		results[i] = &Statistics{File: file.Name, Name: t.Name, Type: t.Type(), Shape: t.Shape().Clone(), Count: t.Shape().Count()}
		if t.Irregular() != nil {
			results[i].Shape, results[i].Count = results[i].Shape[:1], 0 // only its rows are known
		}
		size := min(results[i].Count, SampleSize)
		if err := sampling.Acquire(ctx, size); err != nil {
			return err
		}
		defer sampling.Release(size)
		values, err := t.Values()
		switch {
		case err == nil:
			err = results[i].measure(ctx, file.Session, values, bins)
		case len(results) > 1:
			results[i].Skipped, err = err.Error(), nil
		}
		return inTensor(file, t, err)
	})
}

func (s *Statistics) measure(ctx context.Context, session *engine.Session, values engine.Array, bins int) error {
	if s.Count == 0 {
		return nil
	}
	stored, exact := values.Type(), exactType(values.Type())
	m := &moments{Summary: kernels.Summary{Min: math.Inf(1), Max: math.Inf(-1)}}
	picked := newSample(s.Shape)
	defer picked.release()
	signed, unsigned := extremes[int64]{low: math.MaxInt64, high: math.MinInt64}, extremes[uint64]{low: math.MaxUint64}
	err := session.ScanLast(ctx, func(tile engine.Tile) error {
		switch data := tile.Data[0]; exact {
		case tensor.Float32:
			m.add(kernels.Summarize(tensor.As[float32](data)))
			takeSample(picked, tile.Box, tensor.As[float32](data))
		case tensor.Float64:
			m.add(kernels.Summarize64(tensor.As[float64](data)))
			takeSample(picked, tile.Box, tensor.As[float64](data))
		case tensor.Int64:
			signed.add(m, tensor.As[int64](data))
			takeSample(picked, tile.Box, tensor.As[int64](data))
		default:
			unsigned.add(m, tensor.As[uint64](data))
			takeSample(picked, tile.Box, tensor.As[uint64](data))
		}
		return nil
	}, engine.Convert(values, exact))
	s.Zeros, s.NaN, s.PosInf, s.NegInf = m.Zeros, m.NaN, m.PosInf, m.NegInf
	if err != nil || m.Count == 0 {
		return err
	}
	s.Spread = &Spread{Histogram: picked.histogram(m.Min, m.Max, bins, !stored.IsFloat())}
	s.Mean, s.Deviation = m.meanAndDeviation()
	switch exact {
	case tensor.Int64:
		s.Min, s.Max = wideNumber(signed.low), wideNumber(signed.high)
	case tensor.Uint64:
		s.Min, s.Max = wideNumber(unsigned.low), wideNumber(unsigned.high)
	default:
		s.Min, s.Max = numberOf(m.Min, stored), numberOf(m.Max, stored)
	}
	return nil
}

// moments merges the summaries of tiles, to the same bits in any order.
type moments struct {
	mu              sync.Mutex
	kernels.Summary          // but for its sums
	sum             exactSum // of the values
	// Each tile's values lie around the tile's mean. These are Σ n·mean, and Σ (squared deviations + n·mean²).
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

// extremes is the least and the greatest of integers that float64 would round.
type extremes[T wideInteger] struct{ low, high T }

const stripLength = 8192

var strips = sync.Pool{New: func() any { return new([stripLength]float64) }}

func (e *extremes[T]) add(m *moments, tile []T) {
	strip := strips.Get().(*[stripLength]float64)
	defer strips.Put(strip)
	low, high := tile[0], tile[0]
	for part := range slices.Chunk(tile, stripLength) {
		for i, v := range part {
			low, high, strip[i] = min(low, v), max(high, v), float64(v)
		}
		m.add(kernels.Summarize64(strip[:len(part)]))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	e.low, e.high = min(e.low, low), max(e.high, high)
}

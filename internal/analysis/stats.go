package analysis

import (
	"context"
	"errors"
	"math"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/tproc/tproc/internal/catalog"
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Statistics describes the values of one tensor. A quantized tensor is dequantized first.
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

func fileStats(
	ctx context.Context, c *catalog.Catalog, file *catalog.Contents, bins int, sampling *semaphore.Weighted,
) ([]*Statistics, error) {
	var tensors turns
	results := make([]*Statistics, len(file.Tensors))
	return results, c.ForEach(ctx, len(results), func(i int) error {
		t := file.Tensors[i]
		defer tensors.take(isLarge(t))()
		results[i] = &Statistics{File: file.Name, Name: t.Name, Type: t.Type(), Shape: t.Shape().Clone(), Count: t.Shape().Count()}
		if t.Irregular() != nil {
			// Only its number of rows is known.
			results[i].Shape = results[i].Shape[:1]
			results[i].Count = 0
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
			results[i].Skipped = err.Error()
			err = nil
		}
		return inTensor(file, t, err)
	})
}

func (s *Statistics) measure(ctx context.Context, session *engine.Session, values engine.Array, bins int) error {
	if s.Count == 0 {
		return nil
	}
	stored, exact := values.Type(), exactType(values.Type())
	m := &moments{}
	picked := newSample(s.Shape)
	defer picked.release()
	signed := extremes[int64]{low: math.MaxInt64, high: math.MinInt64}
	unsigned := extremes[uint64]{low: math.MaxUint64}
	err := session.ScanLast(ctx, func(tile engine.Tile) error {
		data := tile.Data[0]
		switch exact {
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

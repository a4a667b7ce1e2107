package analysis

import (
	"context"
	"math"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// channelSums is what has been seen of the tensors of one name.
type channelSums struct {
	first    string // names the first input, and describes its tensor
	kind     string
	rank     int
	axis     int
	inputs   int
	channels []moments
}

// manyChannels is the number from which channels on the last axis fill vectors, and need not be transposed.
const manyChannels = 32

// add reads the values of one more tensor. It may be called from many goroutines.
func (s *channelSums) add(ctx context.Context, session *engine.Session, values engine.Array) error {
	wide := exactType(values.Type()) != tensor.Float32
	if wide {
		values = engine.Convert(values, tensor.Float64)
	} else {
		values = engine.Convert(values, tensor.Float32)
	}
	if s.axis != s.rank-1 || len(s.channels) < manyChannels {
		return session.ScanChannels(ctx, values, s.axis, func(channel int64, strip []byte) {
			if wide {
				s.channels[channel].add(kernels.Summarize64(tensor.As[float64](strip)))
			} else {
				s.channels[channel].add(kernels.Summarize(tensor.As[float32](strip)))
			}
		})
	}
	return session.ScanColumns(ctx, values, func(first int64, columns int, rows []byte) {
		var buffer [64]kernels.Summary
		for from := 0; from < columns; from += len(buffer) {
			summaries := buffer[:min(len(buffer), columns-from)]
			if wide {
				kernels.SummarizeColumns64(summaries, tensor.As[float64](rows)[from:], columns)
			} else {
				kernels.SummarizeColumns(summaries, tensor.As[float32](rows)[from:], columns)
			}
			for i := range summaries {
				s.channels[int(first)+from+i].add(summaries[i])
			}
		}
	})
}

func (s *channelSums) result(name string) *Channels {
	c := &Channels{Name: name, Rank: s.rank, Inputs: s.inputs}
	if s.axis != engine.NoAxis {
		c.Axis = new(s.axis)
	}
	for i := range s.channels {
		m := &s.channels[i]
		c.Count = append(c.Count, m.Count+m.NaN+m.PosInf+m.NegInf)
		c.Zeros = append(c.Zeros, m.Zeros)
		c.NaN = append(c.NaN, m.NaN)
		c.PosInf = append(c.PosInf, m.PosInf)
		c.NegInf = append(c.NegInf, m.NegInf)
		none := Float(math.NaN())
		low, high, mean, deviation := none, none, none, none
		if m.Count > 0 {
			low, high = Float(m.Min), Float(m.Max)
			mean, deviation = m.meanAndDeviation()
		}
		c.Min = append(c.Min, low)
		c.Max = append(c.Max, high)
		c.Mean = append(c.Mean, mean)
		c.Deviation = append(c.Deviation, deviation)
	}
	return c
}

package analysis

import (
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// SampleSize is the most values that a histogram counts.
const SampleSize = 1 << 16

// sample holds one value from each stretch of stride consecutive values, in C order. The choice within a stretch
// depends only on its position, so tiles can fill the sample in any order. It is pseudo-random, so that a stride that
// is a multiple of the channel count does not always pick the same channel.
type sample struct {
	shape         tensor.Shape
	count, stride int64
	values        []float64
	fortran       fortranIndex
}

var samples = sync.Pool{New: func() any { return new(sample) }}

// newSample returns a sample for a shape, which must not be empty.
func newSample(shape tensor.Shape) *sample {
	s := samples.Get().(*sample)
	s.shape, s.count = shape, shape.Count()
	s.stride = tensor.CeilDiv(s.count, SampleSize)
	size := tensor.CeilDiv(s.count, s.stride)
	if int64(cap(s.values)) < size {
		s.values = make([]float64, size)
	}
	s.values = s.values[:size]
	return s
}

func (s *sample) release() {
	s.fortran = fortranIndex{}
	samples.Put(s)
}

// pickIn returns the position of the value that is sampled from a stretch. The last stretch may be short.
func pickIn(stretch, stride, count int64) int64 {
	start := stretch * stride
	hash := uint64(stretch+1) * 0x9e3779b97f4a7c15
	hash = (hash ^ hash>>31) * 0xbf58476d1ce4e5b9
	return start + int64(hash>>11%uint64(min(stride, count-start)))
}

func takeSample[T tensor.Number](s *sample, box engine.Box, tile []T) {
	if stretches := s.candidates(box); stretches != nil {
		for stretch := range stretches {
			if at, inside := offsetIn(box, s.shape, pickIn(stretch, s.stride, s.count)); inside {
				s.values[stretch] = float64(tile[at])
			}
		}
		return
	}
	eachRun(s.shape, box, func(position, at, length int64) {
		if s.stride == 1 {
			for i, v := range tile[at:][:length] {
				s.values[position+int64(i)] = float64(v)
			}
			return
		}
		for stretch := position / s.stride; stretch*s.stride < position+length; stretch++ {
			if i := pickIn(stretch, s.stride, s.count) - position; i >= 0 && i < length {
				s.values[stretch] = float64(tile[at+i])
			}
		}
	})
}

// runsOf gives the number of axes that step from one run of a box to the next, and the length of a run.
func runsOf(shape tensor.Shape, box engine.Box) (outer int, length int64) {
	outer = max(len(shape)-1, 0)
	for outer > 0 && box.Shape[outer] == shape[outer] {
		outer--
	}
	return outer, box.Shape[outer:].Count()
}

// eachRun visits each run of a box: a range of its elements that is contiguous in the C order of shape. position is the
// run's offset in the whole shape, and at its offset in the box, both in elements.
func eachRun(shape tensor.Shape, box engine.Box, visit func(position, at, length int64)) {
	var strides, index [tensor.MaxRank]int64
	shape.PutStrides(strides[:], 1)
	position := int64(0)
	for axis, start := range box.Start {
		position += start * strides[axis]
	}
	outer, length := runsOf(shape, box)
	for at, end := int64(0), box.Shape.Count(); at < end; at += length {
		visit(position, at, length)
		for axis := outer - 1; axis >= 0; axis-- {
			position += strides[axis]
			index[axis]++
			if index[axis] < box.Shape[axis] {
				break
			}
			position -= index[axis] * strides[axis]
			index[axis] = 0
		}
	}
}

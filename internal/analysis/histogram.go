package analysis

import (
	"math"
	"slices"
	"strconv"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// Histogram counts finite values in equal bins from Low to High. As in np.histogram, the last bin includes High.
type Histogram struct {
	Low    float64 `json:"low"`
	High   float64 `json:"high"`
	Counts []int32 `json:"counts"`
	// Below and Above count the outliers, which would have squeezed the rest into a few bins.
	Below int32 `json:"below"`
	Above int32 `json:"above"`
	// Sampled is set if the tensor has more than SampleSize values, so that only some were counted.
	Sampled bool `json:"sampled"`
	// Whole is set if the edges are integers and all bins have the same integer width. High is then exclusive.
	Whole bool `json:"-"`
}

// Edge gives the start of a bin, or the end of the last.
func (h *Histogram) Edge(bin int) float64 {
	bins := float64(len(h.Counts))
	if h.Whole {
		return h.Low + (h.High-h.Low)/bins*float64(bin)
	}
	share := float64(bin) / bins
	return float64(h.Low*(1-share)) + float64(h.High*share)
}

// Total is the number of values counted.
func (h *Histogram) Total() int32 {
	total := h.Below + h.Above
	for _, count := range h.Counts {
		total += count
	}
	return total
}

// histogram counts the sample into at most bins bins. least and greatest are the extreme finite values of the whole
// tensor, which the sample may lack.
func (s *sample) histogram(least, greatest float64, bins int, integers bool) Histogram {
	h := Histogram{Sampled: s.stride > 1}
	h.Low, h.High = bulk(s.values, least, greatest)
	h.Whole = integers && max(-h.Low, h.High) < 1<<52
	if h.Whole {
		span := int64(h.High-h.Low) + 1
		width := tensor.CeilDiv(span, int64(bins))
		bins = int(tensor.CeilDiv(span, width))
		h.High = h.Low + float64(int64(bins)*width)
	} else if h.Low == h.High {
		bins = 1
	}
	h.Counts = make([]int32, bins)
	// Work with halved values, since High - Low can overflow float64.
	low := h.Low / 2
	width := max((h.High/2-h.Low/2)/float64(bins), math.SmallestNonzeroFloat64)
	for _, v := range s.values {
		switch {
		case v >= h.Low && (v < h.High || v == h.High && !h.Whole):
			h.Counts[min(int((v/2-low)/width), bins-1)]++
		case !isFinite(v):
		case v < h.Low:
			h.Below++
		default:
			h.Above++
		}
	}
	return h
}

// bulk narrows [least, greatest] to leave out far outliers. It estimates the range of the middle 96% of the values, and
// extends that by its own width on each side.
func bulk[T engine.Float](values []T, least, greatest float64) (low, high float64) {
	const probes = 512
	var room [probes]float64
	probed := room[:0]
	count := int64(len(values))
	stride := tensor.CeilDiv(count, probes)
	for stretch := int64(0); stretch*stride < count; stretch++ {
		if v := float64(values[pickIn(stretch, stride, count)]); isFinite(v) {
			probed = append(probed, v)
		}
	}
	if len(probed) == 0 {
		return least, greatest
	}
	slices.Sort(probed)
	tail := len(probed) / 50
	first, last := probed[tail], probed[len(probed)-1-tail]
	if first == last {
		return least, greatest
	}
	return max(least, first-(last-first)), min(greatest, last+(last-first))
}

// Labels gives the edges of the bins, with as few digits as tell them apart.
func (h *Histogram) Labels() []string {
	labels := make([]string, len(h.Counts)+1)
	for digits := 3; digits <= 17; digits++ {
		for bin := range labels {
			if h.Whole {
				labels[bin] = strconv.FormatFloat(h.Edge(bin), 'f', 0, 64)
			} else {
				labels[bin] = strconv.FormatFloat(h.Edge(bin), 'g', digits, 64)
			}
		}
		if h.Low == h.High || len(slices.Compact(slices.Clone(labels))) == len(labels) {
			break
		}
	}
	return labels
}

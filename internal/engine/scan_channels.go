package engine

import (
	"context"
	"math"
	"slices"

	"github.com/tproc/tproc/tensor"
)

// This file scans the elements of each channel, that is of each index of an axis, in strips whose contents depend only
// on the array's shape. Sums that are taken strip by strip therefore round in the same way for any memory, number of
// threads and order of the stored elements.

// NoAxis makes ScanChannels treat a whole array as one channel.
const NoAxis = -1

const (
	// A strip of every channel should fit in a CPU's cache together, but a short strip costs more to start than to read.
	shortestStrip, longestStrip = 256, 8192
	stripsTogether              = 1 << 15
	// fewestColumns keeps the rows that ScanColumns shows long enough for vectors.
	fewestColumns = 32
)

// ScanChannels is ScanLast for a visitor that gets one strip of one channel at a time.
func (s *Session) ScanChannels(ctx context.Context, a Array, axis int, visit func(channel int64, strip []byte)) error {
	strips := stripsOf(a.Shape(), axis)
	return s.scanStrips(ctx, a, strips.shape, axis, func(box Box, data []byte) {
		channel, channels := int64(0), int64(1)
		if axis != NoAxis {
			channel, channels = box.Start[axis], box.Shape[axis]
		}
		size := len(data) / int(channels)
		for i := range int(channels) {
			strips.each(box, data[i*size:][:size], a.Type().Size(), func(strip []byte) { visit(channel+int64(i), strip) })
		}
	})
}

// ScanColumns is ScanChannels for the last axis, without rearranging the elements. The visitor gets the strips of some
// channels side by side, as the columns of a matrix.
func (s *Session) ScanColumns(ctx context.Context, a Array, visit func(firstChannel int64, columns int, rows []byte)) error {
	last := len(a.Shape()) - 1
	strips := stripsOf(a.Shape(), last)
	least := strips.shape.Clone()
	least[last] = min(fewestColumns, a.Shape()[last])
	return s.scanStrips(ctx, a, least, NoAxis, func(box Box, data []byte) {
		columns := int(box.Shape[last])
		strips.each(box, data, columns*a.Type().Size(), func(rows []byte) { visit(box.Start[last], columns, rows) })
	})
}

// scanStrips shows tiles that are multiples of the shape least. Their data is in C order, once axis has been moved first.
func (s *Session) scanStrips(ctx context.Context, a Array, least tensor.Shape, axis int, visit func(Box, []byte)) error {
	produce := func(w *worker, box Box) (tensor.View, error) {
		view, err := a.read(w, box)
		if err != nil {
			return view, err
		}
		view = w.dense(w.axisFirst(view, axis))
		w.releaseTurn()
		if !w.isDry() {
			visit(box, view.Bytes())
		} else if !overlap(box.Shape, least).Equal(least) {
			// The extents of tiles and strips are powers of two, or whole. So a tile that holds one strip cuts none.
			w.dry.extraCost = math.Inf(1)
		}
		return view, nil
	}
	return s.run(ctx, &pass{box: Whole(a.Shape()), last: true, discardScales: true, reproducibleTiles: true, produce: produce})
}

// strips says how a channel is cut. A strip covers the inner axes whole, then a part of cutAxis, and one index of the others.
type strips struct {
	shape   tensor.Shape
	cutAxis int // NoAxis if a strip is a whole channel
}

func stripsOf(shape tensor.Shape, channelAxis int) strips {
	room := int64(longestStrip)
	if channelAxis != NoAxis {
		room = min(room, max(shortestStrip, stripsTogether/max(shape[channelAxis], 1)))
	}
	strip := slices.Repeat(tensor.Shape{1}, len(shape))
	for axis, extent := range slices.Backward(shape) {
		switch {
		case axis == channelAxis || extent == 0:
		case extent <= room:
			strip[axis] = extent
			room /= extent
		default:
			strip[axis] = halve(room + 1)
			return strips{strip, axis}
		}
	}
	return strips{strip, NoAxis}
}

// each cuts into strips the data of a channel in a box, in which each element takes size bytes.
func (s strips) each(box Box, data []byte, size int, visit func([]byte)) {
	stripBytes := int(s.shape.Count()) * size
	// Strips follow one another up to the box's end along the axis that they cut, where one may be short.
	runBytes := stripBytes
	if s.cutAxis != NoAxis {
		runBytes = stripBytes / int(s.shape[s.cutAxis]) * int(box.Shape[s.cutAxis])
	}
	for ; len(data) > 0; data = data[runBytes:] {
		for at := 0; at < runBytes; at += stripBytes {
			visit(data[at:min(at+stripBytes, runBytes)])
		}
	}
}

// axisFirst is np.moveaxis(view, axis, 0).
func (w *worker) axisFirst(view tensor.View, axis int) tensor.View {
	if axis == NoAxis {
		return view
	}
	moved := func(values []int64) []int64 {
		result := w.copyOf(values)
		copy(result[1:], values[:axis])
		result[0] = values[axis]
		return result
	}
	view.Shape, view.Strides = moved(view.Shape), moved(view.Strides)
	return view
}

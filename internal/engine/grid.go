package engine

import "github.com/tproc/tproc/tensor"

// grid is a box cut into chunks of one shape, numbered in C order. Those at the edges may be smaller.
type grid struct {
	box   Box
	chunk tensor.Shape
	// missing, if set, is how many indexes the first chunk lacks along each axis, as after a slice.
	missing tensor.Shape
}

// extended is the box with the indexes that its first chunks lack.
func (g grid) extended(w *worker) Box {
	if g.missing == nil {
		return g.box
	}
	box := w.box(len(g.chunk))
	for axis, missing := range g.missing {
		box.Start[axis] = g.box.Start[axis] - missing
		box.Shape[axis] = g.box.Shape[axis] + missing
	}
	return box
}

// len is the number of chunks.
func (g grid) len() int64 { return cellsIn(g.extended(&worker{}).Shape, g.chunk) }

// at gives the chunk that has a number.
func (g grid) at(w *worker, index int64) Box {
	chunk := w.cell(g.extended(w), g.chunk, index)
	if g.missing == nil {
		return chunk
	}
	return w.intersection(chunk, g.box)
}

// touched gives the chunks that hold a box, as a box of chunk indices.
func (g grid) touched(w *worker, box Box) Box {
	all := g.extended(w)
	touched := w.box(len(g.chunk))
	for axis, extent := range g.chunk {
		start := box.Start[axis] - all.Start[axis]
		touched.Start[axis], touched.Shape[axis] = w.cover(start, box.Shape[axis], extent, all.Shape[axis])
	}
	return touched
}

// each visits the chunks that hold a box. The memory that one visit takes is reused for the next.
func (g grid) each(w *worker, box Box, visit func(chunk Box, index int64) error) error {
	counts := w.ints(len(g.chunk))
	for axis, extent := range g.extended(w).Shape {
		counts[axis] = tensor.CeilDiv(extent, g.chunk[axis])
	}
	touched := g.touched(w, box)
	// A chunk's number is its offset in a C-order array that has one byte for each chunk.
	firstNumber := offsetOf(touched.Start, counts)
	numberSteps := w.stridesOf(counts, 1)
	return w.eachOffset(firstNumber, touched.Shape, numberSteps, func(index int64) error {
		defer w.rewind(w.mark())
		return visit(g.at(w, index), index)
	})
}

// eachNested is each for chunks that are cut again, by one shape after another. It visits the smallest ones, and gives the
// number of elements that come before each in the order of the visits to the whole grid.
func (g grid) eachNested(w *worker, box Box, inner []tensor.Shape, visit func(chunk Box, before int64) error) error {
	return g.eachAfter(w, box, inner, 0, visit)
}

func (g grid) eachAfter(w *worker, box Box, inner []tensor.Shape, before int64, visit func(Box, int64) error) error {
	return g.each(w, box, func(chunk Box, _ int64) error {
		start := before + g.elementsBefore(chunk)
		if len(inner) == 0 {
			return visit(chunk, start)
		}
		return grid{box: chunk, chunk: inner[0]}.eachAfter(w, w.intersection(box, chunk), inner[1:], start, visit)
	})
}

// elementsBefore counts those of the earlier chunks. Along each axis, such chunks are as wide as this one on the outer
// axes, and together span the whole of the inner ones.
func (g grid) elementsBefore(chunk Box) (elements int64) {
	for axis, start := range chunk.Start {
		elements += chunk.Shape[:axis].Count() * (start - g.box.Start[axis]) * g.box.Shape[axis+1:].Count()
	}
	return elements
}

// overlap gives the shape that two boxes share if they start at the same index.
func overlap(a, b tensor.Shape) tensor.Shape {
	both := a.Clone()
	for axis := range both {
		both[axis] = min(a[axis], b[axis])
	}
	return both
}

// covering gives the smallest shape that holds two boxes that start at the same index.
func covering(a, b tensor.Shape) tensor.Shape {
	either := a.Clone()
	for axis := range either {
		either[axis] = max(a[axis], b[axis])
	}
	return either
}

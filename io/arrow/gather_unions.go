package arrow

import (
	"bufio"

	"github.com/apache/arrow-go/v18/arrow"
)

// union gathers a union. The children of a sparse one are as long as it is. Those of a dense one hold only their own values.
func (g *gatherer) union(b *body, f *field, t arrow.UnionType, list spans, count int64) {
	g.fixedWidth(b, arrow.PrimitiveTypes.Int8, list) // the type ids
	if t.Mode() == arrow.SparseMode {
		g.children(b, f, list)
		return
	}
	g.setErr(checkFits(count, 4))
	g.addBuffer(b, 4*count, func(w *bufio.Writer) {
		var used [256]int64
		g.eachElement(list, func(a *array, i int64) {
			code := uint8(g.int(&a.buffers[typeIDsBuffer], i, 1))
			g.putInt(w, used[code], 4)
			used[code]++
		})
	})
	for child, code := range t.TypeCodes() {
		g.gather(b, f.children[child], func(_ order, visit func(span)) {
			g.eachElement(list, func(a *array, i int64) {
				if g.int(&a.buffers[typeIDsBuffer], i, 1) == int64(code) {
					offset := g.int(&a.buffers[childOffsetsBuffer], i, 4)
					visit(g.slice(&a.children[child], offset, offset+1))
				}
			})
		})
	}
}

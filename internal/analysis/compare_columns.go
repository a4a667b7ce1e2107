package analysis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// compareColumns compares two columns, at least one of which is not a tensor. Count and Outside then count rows, not
// values.
func (c *Comparison) compareColumns(ctx context.Context, a, b *format.Table, x, y entry, tolerance Tolerance) error {
	if a.Rows.Count != b.Rows.Count {
		c.Problem = fmt.Sprintf("%d rows and %d", a.Rows.Count, b.Rows.Count)
		return nil
	}
	if a.Rows != tensor.All(a.Rows.Count) || b.Rows != a.Rows {
		return errors.New("it cannot be compared after a stage has picked its rows")
	}
	first, second := readTokens(ctx, a, x), readTokens(ctx, b, y)
	defer first.stop()
	defer second.stop()
	c.Count = a.Rows.Count
	first.ids = x.optional() || y.optional()
	for row := range c.Count {
		found := compareRow(first, second, tolerance)
		if err := cmp.Or(first.err, second.err); err != nil {
			return err
		}
		if found == near && c.At == nil || found == apart && c.Outside == 0 {
			c.At = tensor.Shape{row}
		}
		if found == apart {
			c.Outside++
		}
	}
	c.Equal = c.Outside == 0
	return nil
}

// closeness orders the outcomes of a comparison from best to worst.
type closeness int

const (
	same closeness = iota
	near           // within the tolerance
	apart
)

// compareRow reads one row from each side and compares them.
func compareRow(a, b *tokenReader, tolerance Tolerance) (worst closeness) {
	for {
		x, y := a.peek(), b.peek()
		switch {
		case x.Kind == format.TokenNumbers && y.Kind == format.TokenNumbers:
			worst = max(worst, compareRuns(a, b, tolerance))
		case x.Kind != y.Kind || x.Length != y.Length || !bytes.Equal(x.Data, y.Data):
			a.skipRow()
			b.skipRow()
			return apart
		default:
			ended := x.Kind == format.TokenRowEnd
			a.advance(len(x.Data))
			b.advance(len(y.Data))
			if ended {
				return worst
			}
		}
	}
}

// compareRuns compares as many numbers as both sides' current tokens hold. The two sides may divide the same numbers
// into tokens differently.
func compareRuns(a, b *tokenReader, tolerance Tolerance) (worst closeness) {
	first, second := a.peek(), b.peek()
	typeA, typeB := *first.Type, *second.Type
	count := min(len(first.Data)/typeA.Size(), len(second.Data)/typeB.Size())
	dataA, dataB := first.Data[:count*typeA.Size()], second.Data[:count*typeB.Size()]
	a.advance(len(dataA))
	b.advance(len(dataB))
	if typeA == typeB && bytes.Equal(dataA, dataB) {
		return same
	}
	wordsA, kindA := a.widen(typeA, dataA)
	wordsB, kindB := b.widen(typeB, dataB)
	if a.ids && kindA != tensor.KindFloat && kindB != tensor.KindFloat {
		tolerance = Tolerance{}
	}
	for i, word := range wordsA {
		x, restX := split(word, kindA)
		y, restY := split(wordsB[i], kindB)
		switch size := math.Abs((x - y) + (restX - restY)); {
		case x == y && restX == restY || math.IsNaN(x) && math.IsNaN(y):
		case isFinite(size) && size <= tolerance.around(y):
			worst = near
		default:
			return apart
		}
	}
	return worst
}

package analysis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/store"
	"github.com/tproc/tproc/tensor"
)

// compareColumns compares two columns that are not both tensors. It counts rows, where tensors count values.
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

// compareRow reads one row from each side.
func compareRow(a, b *tokenReader, tolerance Tolerance) (worst closeness) {
	for {
		x, y := a.next(), b.next()
		worst = max(worst, compareTokens(x, y, tolerance))
		if worst == apart {
			a.skipRow(x)
			b.skipRow(y)
			return apart
		}
		if x.Kind == format.TokenRowEnd {
			return worst
		}
	}
}

func compareTokens(a, b *format.Token, tolerance Tolerance) closeness {
	if a.Kind == b.Kind && a.Word == b.Word && bytes.Equal(a.Text, b.Text) {
		return same
	}
	kindA, kindB := numberKind(a), numberKind(b)
	if kindA == tensor.KindNone || kindB == tensor.KindNone {
		return apart
	}
	x, restX := split(a.Word, kindA)
	y, restY := split(b.Word, kindB)
	switch size := math.Abs((x - y) + (restX - restY)); {
	case size == 0 || math.IsNaN(x) && math.IsNaN(y):
		return same
	case isFinite(size) && size <= tolerance.Absolute+float64(tolerance.Relative*math.Abs(y)):
		return near
	}
	return apart
}

func numberKind(t *format.Token) tensor.Kind {
	switch t.Kind {
	case format.TokenInt:
		return tensor.KindInt
	case format.TokenUint:
		return tensor.KindUint
	case format.TokenFloat:
		return tensor.KindFloat
	}
	return tensor.KindNone
}

// tokenReader gives a column's tokens one by one. After an error it gives only the ends of rows.
type tokenReader struct {
	pull  func() ([]format.Token, error, bool)
	stop  func()
	batch []format.Token
	err   error
}

func readTokens(ctx context.Context, table *format.Table, e entry) *tokenReader {
	name := e.name
	if e.tensor != nil {
		name = e.tensor.Column.Name
	}
	r := &tokenReader{}
	r.pull, r.stop = iter.Pull2(func(yield func([]format.Token, error) bool) {
		for _, part := range table.Parts {
			for batch, err := range part.Values(ctx, name, e.index) {
				if !yield(batch, err) {
					return
				}
			}
		}
	})
	return r
}

// next gives a token that holds until the next call.
func (r *tokenReader) next() *format.Token {
	for len(r.batch) == 0 && r.err == nil {
		var more bool
		if r.batch, r.err, more = r.pull(); !more {
			r.err = store.ErrChanged // it has fewer rows than when it was opened
		}
	}
	if r.err != nil {
		return &format.Token{Kind: format.TokenRowEnd}
	}
	token := &r.batch[0]
	r.batch = r.batch[1:]
	return token
}

// skipRow reads to the end of the row of the last token.
func (r *tokenReader) skipRow(last *format.Token) {
	for last.Kind != format.TokenRowEnd {
		last = r.next()
	}
}

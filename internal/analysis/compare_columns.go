package analysis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels"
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

// compareRow reads one row from each side.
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

// compareRuns reads as many numbers as both sides have in their tokens, which may group them differently.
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

// tokenReader gives a column's tokens one by one. After an error it gives only the ends of rows.
type tokenReader struct {
	pull   func() ([]format.Token, error, bool)
	stop   func()
	tokens []format.Token
	err    error
	ids    bool // its integers are keys, to which no tolerance applies

	casts map[tensor.Type]*kernels.Cast
	words [format.TokenBytes]uint64
}

func readTokens(ctx context.Context, table *format.Table, e entry) *tokenReader {
	name := e.name
	if e.tensor != nil {
		name = e.tensor.Column.Name
	}
	r := &tokenReader{casts: map[tensor.Type]*kernels.Cast{}}
	r.pull, r.stop = iter.Pull2(func(yield func([]format.Token, error) bool) {
		for _, source := range table.Sources {
			for tokens, err := range source.Values(ctx, name, e.index) {
				if !yield(tokens, err) {
					return
				}
			}
		}
	})
	return r
}

// peek gives the next token. Its data holds until the next peek.
func (r *tokenReader) peek() *format.Token {
	for len(r.tokens) == 0 && r.err == nil {
		var more bool
		if r.tokens, r.err, more = r.pull(); !more {
			r.err = store.ErrChanged // it has fewer rows than when it was opened
		}
	}
	if r.err != nil {
		r.tokens = []format.Token{{Kind: format.TokenRowEnd}}
	}
	return &r.tokens[0]
}

// advance passes over some bytes of the token from peek, and over the token if they are all.
func (r *tokenReader) advance(size int) {
	if token := &r.tokens[0]; size < len(token.Data) {
		token.Data = token.Data[size:]
	} else {
		r.tokens = r.tokens[1:]
	}
}

// widen gives numbers exactly, as the words that split takes.
func (r *tokenReader) widen(from tensor.Type, data []byte) ([]uint64, tensor.Kind) {
	to := exactType(from)
	if to.IsFloat() {
		to = tensor.Float64
	}
	if r.casts[from] == nil {
		r.casts[from], _ = kernels.NewCast(from, to, kernels.CastOptions{}) // it fails only for types that are not numbers
	}
	words := r.words[:len(data)/from.Size()]
	r.casts[from].Apply(tensor.AsBytes(words), data)
	return words, to.Kind()
}

func (r *tokenReader) skipRow() {
	for ended := false; !ended; {
		token := r.peek()
		ended = token.Kind == format.TokenRowEnd
		r.advance(len(token.Data))
	}
}

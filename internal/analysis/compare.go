package analysis

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

func (c *Comparison) compare(ctx context.Context, session *engine.Session, a, b *lazy.Tensor, tolerance Tolerance) (err error) {
	x, notNumbersA := a.Values()
	y, notNumbersB := b.Values()
	switch notNumbers := cmp.Or(notNumbersA, notNumbersB); {
	case !a.Shape().Equal(b.Shape()):
		c.Problem = fmt.Sprintf("shapes %v and %v", a.Shape(), b.Shape())
	case notNumbers == nil:
		err = c.compareNumbers(ctx, session, x, y, tolerance)
	case a.Type() == b.Type():
		err = c.compareBytes(ctx, session, a.Data, b.Data)
	default:
		c.Problem = fmt.Sprintf("types %v and %v: %v", a.Type(), b.Type(), notNumbers)
	}
	c.Equal = c.Problem == "" && c.Outside == 0
	return err
}

// compareBytes compares elements that are not numbers, byte for byte.
func (c *Comparison) compareBytes(ctx context.Context, session *engine.Session, a, b engine.Array) error {
	var mu sync.Mutex
	size := a.Type().Size()
	c.Count = a.Shape().Count()
	return session.ScanLast(ctx, func(tile engine.Tile) error {
		x, y := tile.Data[0], tile.Data[1]
		if bytes.Equal(x, y) {
			return nil
		}
		outside, first := int64(0), 0
		for at := len(x) - size; at >= 0; at -= size {
			if !bytes.Equal(x[at:at+size], y[at:at+size]) {
				outside++
				first = at / size
			}
		}
		mu.Lock()
		defer mu.Unlock()
		c.Outside += outside
		if index := tile.Box.Index(int64(first)); c.At == nil || slices.Compare(index, c.At) < 0 {
			c.At = index
		}
		return nil
	}, a, b)
}

// tileErrors is the difference between two tiles. Unlike in a plain kernels.Difference, NaN or an infinity paired with
// a different value counts as an infinite error.
type tileErrors struct {
	kernels.Difference
	finite int64 // the number of pairs in which both values are finite
}

func (c *Comparison) compareNumbers(ctx context.Context, session *engine.Session, a, b engine.Array, tolerance Tolerance) error {
	typeA, typeB := exactType(a.Type()), exactType(b.Type())
	if typeA != typeB && typeA.IsFloat() {
		typeA = tensor.Float64
	}
	if typeA != typeB && typeB.IsFloat() {
		typeB = tensor.Float64
	}
	var (
		mu            sync.Mutex
		noise, signal exactSum
		finite        int64
	)
	c.Count = a.Shape().Count()
	c.Errors = &Errors{SNR: Float(math.Inf(1))}
	err := session.ScanLast(ctx, func(tile engine.Tile) error {
		x, y := tile.Data[0], tile.Data[1]
		var e tileErrors
		switch {
		case typeA.IsInteger() || typeB.IsInteger():
			e = compareWide(x, y, typeA, typeB, tolerance)
		case typeA == tensor.Float32:
			e = compareFloats(tensor.As[float32](x), tensor.As[float32](y), tolerance, kernels.Compare, kernels.SumSquares)
		default:
			e = compareFloats(tensor.As[float64](x), tensor.As[float64](y), tolerance, kernels.Compare64, kernels.SumSquares64)
		}
		mu.Lock()
		defer mu.Unlock()
		c.Outside += e.Outside
		finite += e.finite
		noise.add(e.SquaredError)
		signal.add(e.SquaredSignal)
		if e.MaxAt < 0 || Float(e.MaxError) < c.Max {
			return nil
		}
		if index := tile.Box.Index(int64(e.MaxAt)); Float(e.MaxError) > c.Max || slices.Compare(index, c.At) < 0 {
			c.Max, c.At = Float(e.MaxError), index
			c.ValueA = new(numberAt(x, e.MaxAt, typeA, a.Type()))
			c.ValueB = new(numberAt(y, e.MaxAt, typeB, b.Type()))
		}
		return nil
	}, engine.Convert(a, typeA), engine.Convert(b, typeB))
	c.power = power{signal.over(max(finite, 1)), noise.over(max(finite, 1)), finite}
	if c.power.noise != 0 {
		c.RMSE = Float(math.Sqrt(c.power.noise))
		c.SNR = c.power.decibels()
	}
	return err
}

func compareFloats[T engine.Float](
	a, b []T, t Tolerance, compare func(a, b []T, atol, rtol float64) kernels.Difference, sumSquares func([]T) float64,
) tileErrors {
	if bytes.Equal(tensor.AsBytes(a), tensor.AsBytes(b)) {
		if signal := sumSquares(b); isFinite(signal) {
			return tileErrors{kernels.Difference{MaxAt: -1, SquaredSignal: signal}, int64(len(a))}
		}
	}
	e := tileErrors{compare(a, b, t.Absolute, t.Relative), int64(len(a))}
	if !e.NotFinite {
		return e
	}
	for i := range a {
		if x, y := float64(a[i]), float64(b[i]); !isFinite(x) || !isFinite(y) {
			e.finite--
			if x != y && (!math.IsNaN(x) || !math.IsNaN(y)) {
				e.note(math.Inf(1), i)
			}
		}
	}
	return e
}

func (e *tileErrors) note(size float64, at int) {
	if size > e.MaxError {
		e.MaxError, e.MaxAt = size, at
	}
}

// compareWide compares 64-bit integers with each other or with float64s. Converting them to float64 would lose small
// differences.
func compareWide(a, b []byte, typeA, typeB tensor.Type, t Tolerance) tileErrors {
	e := tileErrors{Difference: kernels.Difference{MaxAt: -1}}
	kindA, kindB := typeA.Kind(), typeB.Kind()
	wordsB := tensor.As[uint64](b)
	for i, word := range tensor.As[uint64](a) {
		x, restX := split(word, kindA)
		y, restY := split(wordsB[i], kindB)
		size := math.Abs((x - y) + (restX - restY))
		if !isFinite(size) {
			e.Outside++
			e.note(math.Inf(1), i)
			continue
		}
		if size > t.around(y) {
			e.Outside++
		}
		e.note(size, i)
		e.finite++
		e.SquaredError += float64(size * size)
		e.SquaredSignal += float64(y * y)
	}
	return e
}

// split returns the float64 nearest to a 64-bit element, and the exact remainder: the element is nearest + rest.
func split(word uint64, kind tensor.Kind) (nearest, rest float64) {
	const lowBits = 1<<11 - 1
	top, bottom := float64(int64(word&^lowBits)), float64(int64(word&lowBits))
	switch {
	case kind == tensor.KindFloat:
		return math.Float64frombits(word), 0
	case kind == tensor.KindUint && top < 0:
		top += 0x1p64
	}
	nearest = top + bottom
	return nearest, top - nearest + bottom
}

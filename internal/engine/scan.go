package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/tensor"
)

// Tile holds the same box of each scanned array, in C order. It is read-only, and valid until the visitor returns.
type Tile struct {
	Box  Box
	Data [2][]byte
}

// Scan shows every element of one array, or of two of the same shape, to a visitor,
// which is called from many goroutines and in no set order.
func (s *Session) Scan(ctx context.Context, visit func(Tile) error, arrays ...Array) error {
	return s.scan(ctx, false, visit, arrays...)
}

// ScanLast is Scan with the promise that the arrays are not read again, so that a pipe need not keep them.
func (s *Session) ScanLast(ctx context.Context, visit func(Tile) error, arrays ...Array) error {
	return s.scan(ctx, true, visit, arrays...)
}

func (s *Session) scan(ctx context.Context, last bool, visit func(Tile) error, arrays ...Array) error {
	produce := func(w *worker, box Box) (view tensor.View, err error) {
		tile := Tile{Box: box}
		for i, a := range arrays {
			if view, err = a.read(w, box); err != nil {
				return view, err
			}
			view = w.dense(view)
			if !w.isDry() {
				tile.Data[i] = view.Bytes()
			}
		}
		w.releaseTurn() // the reading is done, so the next tile need not wait for the visitor
		if w.isDry() {
			return view, nil
		}
		return view, visit(tile)
	}
	p := &pass{box: Whole(arrays[0].Shape()), last: last, discardScales: last, reproducibleTiles: true, anyTiles: true, produce: produce}
	return s.run(ctx, p)
}

// Load gives the bytes of an array that is known to be small.
func (s *Session) Load(ctx context.Context, a Array) ([]byte, error) {
	loaded := &store.Buffer{Data: make([]byte, 0, Bytes(a))}
	err := s.Write(ctx, a, Destination{At: loaded})
	return loaded.Data, err
}

var errNotZero = errors.New("not zero")

// AllZero reports whether every byte of an array is zero. It stops at the first other byte. In a forecast (see
// NewForecast), which reads no data, it returns false.
func (s *Session) AllZero(ctx context.Context, a Array) (bool, error) {
	if s.forecast != nil {
		return false, nil
	}
	err := s.Scan(ctx, func(tile Tile) error {
		if slices.Max(tile.Data[0]) != 0 {
			return errNotZero
		}
		return nil
	}, a)
	if errors.Is(err, errNotZero) {
		return false, nil
	}
	return err == nil, err
}

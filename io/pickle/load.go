package pickle

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
)

// The limits of a pickle. It is read without recursion, so only memory limits its nesting.
const (
	// MaxBytes is the longest pickle.
	MaxBytes = 4 << 30
	// MaxStack is the most values and marks that may wait on the stack.
	MaxStack = 1_000_000
	// MaxMemo is the most values that may be used more than once.
	MaxMemo = 1_000_000
	// MaxString is the longest str that is kept.
	MaxString = 64 << 10

	maxGlobal = 1024 // bytes in the name of a class
)

var errTooLong = errors.New("the pickle is damaged, or past the limit of 4 GiB")

func damaged(cause string) error { return errors.New("the pickle is damaged: " + cause) }

// Options says how to load a pickle. Each function may be nil.
type Options struct {
	// Afford is told how many bytes the values take as that grows, and may refuse it.
	Afford func(bytes int64) error
	// Persistent gives the value that a persistent id stands for. It may keep the id.
	Persistent func(id Value) (Value, error)
	// Fold may give a smaller value, and its size in bytes, to take the place of an object that has just got its state.
	// Otherwise it gives nil. It is not asked about objects that the pickle uses twice.
	Fold func(o *Object) (Value, int64)
}

// Source lends a pickle's bytes from their start. Others may follow them.
type Source func(read func(io.Reader) error) error

// Loaded is a pickle that has been read.
type Loaded struct {
	Value  Value
	Length int64 // of the pickle
	Held   int64 // about how many bytes Value takes
}

// readers spares a checkpoint of many small pickles a buffer for each.
var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 16<<10) }}

// Load reads a pickle twice. Python puts nearly every value in the memo, so the first pass finds the few that are fetched
// from it, and the second keeps only those.
func Load(ctx context.Context, source Source, options Options) (Loaded, error) {
	m := &machine{Options: options, memo: map[uint64]Value{}}
	if _, err := scan(ctx, source, m.noteFetch); err != nil {
		return Loaded{}, err
	}
	length, err := scan(ctx, source, m.step)
	return Loaded{Value: m.result, Length: length, Held: m.held}, err
}

func scan(ctx context.Context, source Source, visit func(instruction) error) (length int64, err error) {
	s := scanner{in: readers.Get().(*bufio.Reader)}
	defer readers.Put(s.in)
	defer s.in.Reset(nil)
	err = source(func(from io.Reader) error {
		s.in.Reset(cancellable{ctx, from})
		return s.each(func(in instruction) error {
			if s.offset > MaxBytes {
				return errTooLong
			}
			return visit(in)
		})
	})
	return s.offset, err
}

type cancellable struct {
	ctx  context.Context
	from io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.from.Read(p)
}

// noteFetch makes room in the memo for a value that an instruction fetches.
func (m *machine) noteFetch(in instruction) error {
	if in.op != opBinGet && in.op != opLongBinGet {
		return nil
	}
	if _, noted := m.memo[in.number]; noted {
		return nil
	}
	if len(m.memo) == MaxMemo {
		return fmt.Errorf("the pickle uses more values twice than the limit of %d", MaxMemo)
	}
	m.memo[in.number] = nil
	m.held += memoBytes
	return m.afford()
}

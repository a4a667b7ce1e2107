package engine

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/kernels/rows"
	"github.com/tproc/tproc/tensor"
)

// Index lists positions along an axis, for Take. They all lie within the axis. It may be read from many goroutines.
type Index struct {
	count, extent int64
	ascending     bool              // no entry is less than the one before it
	permutation   *rows.Permutation // if nil, list holds the entries as int64s
	list          io.ReaderAt
}

// indexBytes is the size of an entry.
const indexBytes = 8

// Shuffled lists each position of an axis once, in an order that depends only on the seed and the extent.
func Shuffled(seed uint64, extent int64) *Index {
	return &Index{count: extent, extent: extent, permutation: rows.NewPermutation(seed, extent)}
}

// Len is the number of entries.
func (x *Index) Len() int64 { return x.count }

// Ascending reports whether the entries are sorted, as those of a mask are.
func (x *Index) Ascending() bool { return x.ascending }

// Read fills dst with the entries from first on.
func (x *Index) Read(dst []int64, first int64) error {
	if x.permutation != nil {
		x.permutation.Forward(dst, first)
		return nil
	}
	return readFull(x.list, tensor.AsBytes(dst), first*indexBytes)
}

// entries gives an index that is a list as an array.
func (x *Index) entries() Array { return inCOrder(tensor.Int64, tensor.Shape{x.count}, x.list) }

// readIndex gives some entries in the worker's memory, or nil in a dry run.
func (w *worker) readIndex(x *Index, wanted interval) ([]int64, error) {
	entries := tensor.As[int64](w.bytes(wanted.length() * indexBytes))
	if w.isDry() {
		return nil, nil
	}
	return entries, x.Read(entries, wanted.start)
}

// NewIndex reads an array of integers in C order, as np.take does for an axis of some extent: a negative one counts from
// the end. An array of booleans is a mask, and gives the positions at which it is true. The index lies in the session's
// scratch space, and so is valid until that is closed. The session must not be a forecast.
func (s *Session) NewIndex(ctx context.Context, a Array, extent int64) (*Index, error) {
	w := s.NewIndexWriter(extent)
	var add func(data []byte) error
	switch t := a.Type(); {
	case t == tensor.Bool && !a.Shape().Equal(tensor.Shape{extent}):
		return nil, fmt.Errorf("the mask has shape %v, and the axis needs [%d]", a.Shape(), extent)
	case t == tensor.Bool:
		add = w.addMask
	case t == tensor.Uint64:
		add = w.addUnsigned
	case t.Kind() == tensor.KindInt || t.Kind() == tensor.KindUint:
		a = Convert(a, tensor.Int64)
		add = func(data []byte) error { return w.Add(tensor.As[int64](data)...) }
	case a.Shape().Count() > 0: // np.array([]) holds floats
		return nil, fmt.Errorf("the index holds %q; it must hold integers, or booleans for a mask", t)
	}
	if err := s.Write(ctx, a, Destination{InOrder: writerFunc(add), Parameter: true}); err != nil {
		return nil, err
	}
	if a.Type() != tensor.Bool && a.Shape().Equal(tensor.Shape{extent}) && extent > 2 && w.largest <= 1 {
		return nil, fmt.Errorf("it has a 0 or a 1 for each of the %d indices, and so may be meant as a mask; "+
			"make it bool if it is, or else slice the axis to :2 first", extent)
	}
	return w.Finish()
}

type writerFunc func(data []byte) error

func (f writerFunc) Write(data []byte) (int, error) { return len(data), f(data) }

// IndexWriter makes an Index of one entry after another.
type IndexWriter struct {
	index    Index
	to       io.Writer
	buffer   []int64
	previous int64
	largest  uint64 // of the entries, where a negative one counts as huge
	masked   int64  // how much of a mask has been added
}

// indexBuffer is the most entries that an IndexWriter holds.
const indexBuffer = 32 << 10

// NewIndexWriter starts an index for an axis of some extent. See NewIndex for how long it is valid.
func (s *Session) NewIndexWriter(extent int64) *IndexWriter {
	scratch := s.newScratch(0)
	return &IndexWriter{index: Index{extent: extent, ascending: true, list: scratch}, to: io.NewOffsetWriter(scratch, 0)}
}

// Add appends entries. A negative one counts from the end of the axis.
func (w *IndexWriter) Add(entries ...int64) error {
	x := &w.index
	for _, entry := range entries {
		if entry < -x.extent || entry >= x.extent {
			return w.outOfRange(fmt.Sprint(entry))
		}
		w.largest = max(w.largest, uint64(entry))
		if entry < 0 {
			entry += x.extent
		}
		x.ascending = x.ascending && entry >= w.previous
		x.count++
		w.previous = entry
		w.buffer = append(w.buffer, entry)
		if len(w.buffer) == indexBuffer {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *IndexWriter) outOfRange(entry string) error {
	return fmt.Errorf("index %s at position %d is out of range for an axis of extent %d", entry, w.index.count, w.index.extent)
}

func (w *IndexWriter) addUnsigned(data []byte) error {
	entries := tensor.As[int64](data)
	huge := slices.IndexFunc(entries, func(entry int64) bool { return entry < 0 })
	if huge < 0 {
		return w.Add(entries...)
	}
	if err := w.Add(entries[:huge]...); err != nil {
		return err
	}
	return w.outOfRange(fmt.Sprint(uint64(entries[huge])))
}

func (w *IndexWriter) addMask(mask []byte) error {
	var kept [1024]int64
	for strip := range slices.Chunk(mask, len(kept)) {
		count := 0
		for i, flag := range strip {
			kept[count] = w.masked + int64(i)
			count += int(min(flag, 1)) // a branch would be mispredicted half the time
		}
		w.masked += int64(len(strip))
		if err := w.Add(kept[:count]...); err != nil {
			return err
		}
	}
	return nil
}

func (w *IndexWriter) flush() error {
	_, err := w.to.Write(tensor.AsBytes(w.buffer))
	w.buffer = w.buffer[:0]
	return err
}

// Finish gives the index.
func (w *IndexWriter) Finish() (*Index, error) { return new(w.index), w.flush() }

// NewScratch makes a scratch file that is closed with the session, which must not be a forecast.
func (s *Session) NewScratch() store.Scratch { return s.newScratch(0) }

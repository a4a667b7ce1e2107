package gguf

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// What describing one key and one tensor costs in memory, apart from names and values.
const (
	entryCost  = 256
	tensorCost = 320
)

func read(ctx context.Context, in store.Input, options format.ReadOptions) (_ *format.File, err error) {
	s := &scanner{ctx: ctx, source: in, size: -1, options: options, buffer: make([]byte, windowBytes)}
	if !in.Piped() {
		if s.size, err = in.Size(); err != nil {
			return nil, err
		}
	}
	s.signature()
	h := Header{tensors: int64(s.count(maxTensors, "tensors"))}
	h.entries = s.entries(s.count(maxKeys, "keys"))
	tensors := s.tensors(h.tensors)
	if s.err != nil {
		return nil, s.err
	}
	if h.alignment, err = alignmentOf(h); err != nil {
		return nil, err
	}
	end, err := place(tensors, alignUp(s.at, h.alignment), h.alignment, s.size)
	if err != nil {
		return nil, err
	}
	if err := checkEnd(in, tensors, alignUp(end, h.alignment)); err != nil {
		return nil, err
	}
	if err := h.restoreShapes(tensors, options.Takes); err != nil {
		return nil, err
	}
	h.mainType = mainType(tensors)
	return &format.File{Tensors: tensors, Metadata: h.pairs(), Native: h}, nil
}

// checkEnd refuses a second GGUF file that was appended to the first. It allows other trailing bytes,
// which may be the data of a tensor whose type, and so whose size, is unknown.
func checkEnd(in store.Input, tensors []*format.Tensor, end int64) error {
	refuseAnother := func(following []byte) error {
		if bytes.HasPrefix(following, []byte(magic)) {
			return fmt.Errorf("another GGUF file follows the first, at byte %d; give each as its own input", end)
		}
		return nil
	}
	source, err := format.CheckTrailing(in, end, refuseAnother)
	for _, t := range tensors {
		t.Data.Source = source
	}
	return err
}

func alignUp(n, alignment int64) int64 { return tensor.CeilDiv(n, alignment) * alignment }

func (s *scanner) signature() {
	if string(s.next(len(magic))) != magic {
		s.fail(errors.New("not a GGUF file: it does not start with GGUF"))
	}
	version := s.uint32()
	if version&0xffff == 0 {
		s.swap = true
		version = bits.ReverseBytes32(version)
	}
	if version != 2 && version != 3 {
		s.failf("GGUF version %d is not supported, only 2 and 3", version)
	}
}

// entries reads the metadata. It ignores a key that is repeated with the same value, as some writers produce.
func (s *scanner) entries(count int) []entry {
	var entries []entry
	seen := map[string]int{}
	for ; count > 0 && s.hold(entryCost); count-- {
		e := s.entry()
		if first, repeated := seen[e.key]; !repeated {
			seen[e.key] = len(entries)
			entries = append(entries, e)
		} else if e.value == nil || e.kind != entries[first].kind || !bytes.Equal(e.value, entries[first].value) {
			s.failf("the key %q appears twice", e.key)
		}
	}
	return entries
}

func alignmentOf(h Header) (int64, error) {
	e, given := h.find(keyAlignment)
	if !given {
		return defaultAlignment, nil
	}
	alignment, _ := e.integer()
	if e.kind != kindUint32 || bits.OnesCount64(uint64(alignment)) != 1 || alignment > maxAlignment {
		return 0, fmt.Errorf("%s must be a uint32 power of two, at most %d", keyAlignment, maxAlignment)
	}
	return alignment, nil
}

// tensors reads the tensors' descriptions. Their offsets count from the start of the data.
func (s *scanner) tensors(count int64) []*format.Tensor {
	var tensors []*format.Tensor
	seen := map[string]bool{}
	for ; count > 0 && s.hold(tensorCost); count-- {
		t := &format.Tensor{Name: s.name()}
		t.Shape = s.shape(t.Name)
		id := s.uint32()
		t.Data = format.Data{Source: s.source, Offset: s.extent()}
		if t.Name == "" {
			s.failf("a tensor has no name")
		} else if seen[t.Name] {
			s.failf("the tensor %q appears twice", t.Name)
		}
		seen[t.Name] = true
		if err := setType(t, id, s.swap); err == nil {
			tensors = append(tensors, t)
		} else if s.options.Takes(t.Name) {
			s.failf("tensor %q: %w", t.Name, err)
		}
	}
	return tensors
}

// extent reads a size or an offset. One too large for int64 is clamped, so that it still fails every check of limits.
func (s *scanner) extent() int64 { return int64(min(s.uint64(), math.MaxInt64)) }

func (s *scanner) shape(name string) tensor.Shape {
	rank := s.uint32()
	if rank > tensor.MaxRank {
		s.failf("tensor %q: rank %d is past the limit of %d", name, rank, tensor.MaxRank)
		return nil
	}
	s.hold(8 * int64(rank))
	shape := make(tensor.Shape, rank)
	for axis := range slices.Backward(shape) {
		shape[axis] = s.extent()
	}
	return shape
}

func setType(t *format.Tensor, id uint32, bigEndian bool) error {
	var known bool
	if t.Type, known = typeWithID(id); !known {
		return fmt.Errorf("its type %d is unknown; leave it out with tensors", id)
	}
	if err := checkRows(t); err != nil {
		return err
	}
	if bigEndian && isBlocks(t.Type) {
		return fmt.Errorf("big-endian %v is not supported; convert the file with llama.cpp's gguf_convert_endian.py", t.Type)
	}
	if bigEndian && t.Type.Size() > 1 {
		t.Data.Swap = t.Type.Size()
	}
	_, err := t.Shape.Bytes(t.Type)
	return err
}

func checkRows(t *format.Tensor) error {
	if !t.Shape.FillsBlocks(t.Type) {
		return fmt.Errorf("rows of %d values do not fill %v blocks of %d", t.Shape.Last(), t.Type, t.Type.BlockValues())
	}
	return nil
}

// place makes the tensors' offsets count from the start of the file, and gives the offset at which their data ends.
// Size is the file's, or -1 if it is unknown.
func place(tensors []*format.Tensor, start, alignment, size int64) (end int64, err error) {
	end = start
	byOffset := func(a, b *format.Tensor) int { return cmp.Compare(a.Data.Offset, b.Data.Offset) }
	for _, t := range slices.SortedStableFunc(slices.Values(tensors), byOffset) {
		if t.Data.Offset > tensor.MaxBytes {
			return 0, fmt.Errorf("tensor %q: its offset is past the limit of 4 PiB", t.Name)
		}
		if t.Data.Offset%alignment != 0 {
			return 0, fmt.Errorf("tensor %q: its offset %d is no multiple of the alignment %d", t.Name, t.Data.Offset, alignment)
		}
		t.Data.Offset += start
		if t.Bytes() == 0 {
			continue
		}
		if t.Data.Offset < end {
			return 0, fmt.Errorf("tensor %q overlaps another", t.Name)
		}
		end = t.Data.Offset + t.Bytes()
		if size >= 0 && end > size {
			return 0, fmt.Errorf("the file is cut short inside tensor %q: it has %d bytes and needs %d", t.Name, size, end)
		}
	}
	return end, nil
}

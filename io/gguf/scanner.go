package gguf

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tproc/tproc/io/format"
)

// The limits on a header.
const (
	maxHeaderBytes = 256 << 20
	maxKeys        = 1 << 16
	maxTensors     = 1 << 18
	maxNameBytes   = 1<<16 - 1 // of a key or a tensor's name
	maxNesting     = 8
	maxAlignment   = 1 << 20
)

const (
	windowBytes = 64 << 10
	// A value longer than this, such as a vocabulary, is left in the input.
	maxHeldBytes = 32 << 10
)

var errHeaderCut = errors.New("the file is cut short inside its header")

// scanner reads a header through a buffer. After its first error every read gives zeros, so callers check once, at the end.
type scanner struct {
	ctx     context.Context
	source  io.ReaderAt
	size    int64 // -1 on a pipe
	options format.ReadOptions
	swap    bool // the file is big-endian

	at      int64
	window  []byte // what has been read from at onward
	buffer  []byte
	swapped [8]byte
	held    int64
	err     error
}

func (s *scanner) failf(message string, args ...any) { s.fail(fmt.Errorf(message, args...)) }

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
		s.window = nil
	}
}

// hold counts memory against the budget.
func (s *scanner) hold(bytes int64) bool {
	s.held += bytes
	if err := s.options.Afford(s.held, "the header"); err != nil {
		s.fail(err)
	}
	return s.err == nil
}

// expect checks that count items of at least size bytes can follow.
func (s *scanner) expect(count uint64, size int64) bool {
	switch {
	case count > maxHeaderBytes || s.at+int64(count)*size > maxHeaderBytes:
		s.failf("the header is past the limit of %d MiB", maxHeaderBytes>>20)
	case s.size >= 0 && s.at+int64(count)*size > s.size:
		s.fail(errHeaderCut)
	}
	return s.err == nil
}

// next gives the next n bytes, which are valid until the following call. N is at most windowBytes.
func (s *scanner) next(n int) []byte {
	if n > len(s.window) && !s.refill(n) {
		return make([]byte, n)
	}
	bytes := s.window[:n]
	s.window = s.window[n:]
	s.at += int64(n)
	return bytes
}

func (s *scanner) refill(need int) bool {
	if err := s.ctx.Err(); err != nil {
		s.fail(err)
	}
	if !s.expect(uint64(need), 1) {
		return false
	}
	n, err := s.source.ReadAt(s.buffer, s.at)
	s.window = s.buffer[:n]
	if err != nil && !errors.Is(err, io.EOF) {
		s.fail(err)
	} else if n < need {
		s.fail(errHeaderCut)
	}
	return s.err == nil
}

func (s *scanner) skip(count uint64, size int64) {
	if s.expect(count, size) {
		n := int64(count) * size
		s.window = s.window[min(n, int64(len(s.window))):]
		s.at += n
	}
}

// seek goes back to an earlier offset.
func (s *scanner) seek(offset int64) {
	if start := int64(len(s.buffer)-cap(s.window)) - (s.at - offset); start >= 0 && len(s.window) > 0 {
		s.window = s.buffer[start : start+s.at-offset+int64(len(s.window))]
	} else {
		s.window = nil
	}
	s.at = offset
}

// number gives the bytes of a number in little-endian order. They are valid until the following call.
func (s *scanner) number(width int) []byte {
	bytes := s.next(width)
	if s.swap {
		bytes = s.swapped[:copy(s.swapped[:], bytes)]
		slices.Reverse(bytes)
	}
	return bytes
}

func (s *scanner) uint32() uint32 { return little.Uint32(s.number(4)) }
func (s *scanner) uint64() uint64 { return little.Uint64(s.number(8)) }

// count reads a number of items, and fails if it is past the limit.
func (s *scanner) count(limit uint64, what string) int {
	n := s.uint64()
	if n > limit {
		s.failf("%d %s are past the limit of %d", n, what, limit)
		return 0
	}
	return int(n)
}

func (s *scanner) name() string {
	n := s.count(maxNameBytes, "bytes in a name")
	s.hold(int64(n))
	return string(s.next(n))
}

// entry reads a key and its value. A big-endian value is always kept in memory,
// since it cannot be copied to a little-endian output straight from the input.
func (s *scanner) entry() entry {
	e := entry{key: s.name(), kind: kind(s.uint32()), source: s.source}
	e.offset = s.at
	s.values(e.kind, 1, 0, nil)
	e.length = s.at - e.offset
	// A string is held twice: here and in File.Metadata.
	if (e.length <= maxHeldBytes || s.swap) && s.hold(2*e.length) {
		s.seek(e.offset)
		e.value = make([]byte, 0, e.length)
		s.values(e.kind, 1, 0, &e.value)
	}
	return e
}

// values reads past count values of one kind. Unless kept is nil, it appends their little-endian form to it.
func (s *scanner) values(of kind, count uint64, depth int, kept *[]byte) {
	switch {
	case of.width() > 0:
		s.numbers(count, of.width(), kept)
	case of != kindString && of != kindArray:
		s.failf("a metadata value has the unknown type %d", of)
	case of == kindArray && depth == maxNesting:
		s.failf("arrays are nested past the limit of %d", maxNesting)
	case s.expect(count, 8):
		for ; count > 0 && s.err == nil; count-- {
			item := kindUint8
			if of == kindArray {
				item = kind(little.Uint32(s.keep(4, kept)))
			}
			s.values(item, little.Uint64(s.keep(8, kept)), depth+1, kept)
		}
	}
}

func (s *scanner) numbers(count uint64, width int, kept *[]byte) {
	if kept == nil {
		s.skip(count, int64(width))
		return
	}
	for ; count > 0 && s.err == nil; count-- {
		s.keep(width, kept)
	}
}

func (s *scanner) keep(width int, kept *[]byte) []byte {
	bytes := s.number(width)
	if kept != nil {
		*kept = append(*kept, bytes...)
	}
	return bytes
}

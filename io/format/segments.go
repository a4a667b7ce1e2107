package format

import (
	"errors"
	"io"
	"slices"

	"github.com/tproc/tproc/internal/store"
)

// Segment is a range of bytes to read from From, or to write to To.
type Segment struct {
	From           io.ReaderAt
	To             io.WriterAt
	Offset, Length int64
}

// Segments is several ranges laid end to end. The zero value is empty.
// Once all are added, it takes concurrent reads and writes.
type Segments struct {
	list []Segment
	ends []int64
}

// Section is a range of a file to write to.
func Section(file io.WriterAt, offset, length int64) *Segments {
	s := &Segments{}
	s.Add(Segment{To: file, Offset: offset, Length: length})
	return s
}

// Add appends a range.
func (s *Segments) Add(segment Segment) {
	if segment.Length > 0 {
		s.ends = append(s.ends, s.Size()+segment.Length)
		s.list = append(s.list, segment)
	}
}

// Size is the length of all the ranges.
func (s *Segments) Size() int64 {
	if len(s.ends) == 0 {
		return 0
	}
	return s.ends[len(s.ends)-1]
}

// Data locates a tensor whose bytes are the ranges. A single range is located in its own source. Otherwise the source is a
// store.OnceReader if the source of any range is a store.OnceReader.
func (s *Segments) Data() Data {
	if len(s.list) == 1 {
		return Data{Source: s.list[0].From, Offset: s.list[0].Offset}
	}
	for _, segment := range s.list {
		if _, once := segment.From.(store.OnceReader); once {
			return Data{Source: onceSegments{s}}
		}
	}
	return Data{Source: s}
}

// ReadAt reads across the ranges.
func (s *Segments) ReadAt(p []byte, offset int64) (int, error) {
	return s.each(p, offset, io.EOF, func(segment *Segment, piece []byte, at int64) (int, error) {
		return segment.From.ReadAt(piece, at)
	})
}

// WriteAt writes across the ranges.
func (s *Segments) WriteAt(p []byte, offset int64) (int, error) {
	return s.each(p, offset, io.ErrShortWrite, func(segment *Segment, piece []byte, at int64) (int, error) {
		return segment.To.WriteAt(piece, at)
	})
}

// Locate implements store.Scattered.
func (s *Segments) Locate(offset int64) (in io.ReaderAt, at, length int64) {
	rest := s.from(offset)
	return rest.From, rest.Offset, rest.Length
}

// Place implements store.Placed.
func (s *Segments) Place(offset int64) (out io.WriterAt, at, length int64) {
	rest := s.from(offset)
	return rest.To, rest.Offset, rest.Length
}

// from gives the rest of the range that holds an offset. It is zero for an offset past the end.
func (s *Segments) from(offset int64) Segment {
	i, _ := slices.BinarySearch(s.ends, offset+1)
	if i == len(s.list) {
		return Segment{}
	}
	rest := s.list[i]
	rest.Offset += rest.Length - (s.ends[i] - offset)
	rest.Length = s.ends[i] - offset
	return rest
}

func (s *Segments) each(p []byte, offset int64, pastEnd error, move func(*Segment, []byte, int64) (int, error)) (int, error) {
	if offset < 0 {
		return 0, errors.New("negative offset")
	}
	done := 0
	for i, _ := slices.BinarySearch(s.ends, offset+1); done < len(p); i++ {
		if i == len(s.list) {
			return done, pastEnd
		}
		segment := &s.list[i]
		left := s.ends[i] - offset - int64(done)
		piece := p[done : done+int(min(left, int64(len(p)-done)))]
		n, err := move(segment, piece, segment.Offset+segment.Length-left)
		done += n
		if n < len(piece) {
			return done, err
		}
	}
	return done, nil
}

type onceSegments struct{ *Segments }

func (s onceSegments) ReadOnceAt(p []byte, offset int64) (int, error) {
	return s.each(p, offset, io.EOF, func(segment *Segment, piece []byte, at int64) (int, error) {
		if once, ok := segment.From.(store.OnceReader); ok {
			return once.ReadOnceAt(piece, at)
		}
		return segment.From.ReadAt(piece, at)
	})
}

package store

import "io"

// Scattered is an input that is made up of ranges of other inputs.
type Scattered interface {
	// Locate returns the input that holds the byte at an offset, the offset there, and how many bytes follow on there.
	// It returns nil for an offset past the end.
	Locate(offset int64) (in io.ReaderAt, at, length int64)
}

// Locate follows a range of an input through any Scattered inputs. It returns the input that holds the start of the range,
// the offset there, and the length of that start.
func Locate(in io.ReaderAt, offset, length int64) (_ io.ReaderAt, at, held int64) {
	for {
		scattered, ok := in.(Scattered)
		if !ok {
			return in, offset, length
		}
		in, offset, held = scattered.Locate(offset)
		length = min(length, held)
	}
}

// Placed is a WriterAt whose bytes end up at other offsets of another, as a tensor's bytes follow a header.
type Placed interface {
	// Place is to writing what Scattered.Locate is to reading.
	Place(offset int64) (out io.WriterAt, at, length int64)
}

// Place is to writing what Locate is to reading.
func Place(out io.WriterAt, offset, length int64) (_ io.WriterAt, at, held int64) {
	for {
		placed, ok := out.(Placed)
		if !ok {
			return out, offset, length
		}
		out, offset, held = placed.Place(offset)
		length = min(length, held)
	}
}

// DirectWriter is an output that may be written without the page cache.
type DirectWriter interface {
	// WritesDirectly reports whether it is. Then writes are fastest if they are near one another, whatever their alignment.
	WritesDirectly() bool
}

// WritesDirectly reports whether the start of an output goes to a file that is written without the page cache.
func WritesDirectly(out io.WriterAt) bool {
	out, _, _ = Place(out, 0, 1)
	file, ok := out.(DirectWriter)
	return ok && file.WritesDirectly()
}

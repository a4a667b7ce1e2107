package parquet

import (
	"cmp"
	"errors"
	"io"
	"slices"

	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// values is the decoded values of a leaf, end to end.
type values struct {
	data  []byte
	ends  []int32 // of each value, if they are byte arrays
	limit int     // the most that data may grow to
	// discards keeps only the latest values, for a reader that passes over them.
	discards bool
}

var errTooLarge = errors.New("the values are too large")

// grow appends n bytes for the caller to fill.
func (v *values) grow(n int) ([]byte, error) {
	if v.discards {
		v.data, v.ends = v.data[:0], v.ends[:0]
	}
	start := len(v.data)
	if n > v.limit-start {
		return nil, errTooLarge
	}
	v.data = slices.Grow(v.data, n)[:start+n]
	return v.data[start:], nil
}

// growArray is grow for one byte array.
func (v *values) growArray(n int) ([]byte, error) {
	added, err := v.grow(n)
	v.ends = append(v.ends, int32(len(v.data)))
	return added, err
}

// bounds gives where the values [first, end) lie in data.
func (v *values) bounds(first, end, width int) (int, int) {
	if width > 0 || first == end {
		return first * width, end * width
	}
	if first == 0 {
		return 0, int(v.ends[end-1])
	}
	return int(v.ends[first-1]), int(v.ends[end-1])
}

// at gives one value.
func (v *values) at(i, width int) []byte {
	start, end := v.bounds(i, i+1, width)
	return v.data[start:end]
}

// valueReader appends the next count values of a page, which must be at least one.
type valueReader func(into *values, count int) error

// pageValues is what it takes to decode the values of a page.
type pageValues struct {
	file *file
	leaf *leaf
	page *page
	in   *cursor // at the first value
	// payload is needed only for BYTE_STREAM_SPLIT, and dictionary only if the page uses one.
	payload    *payload
	dictionary *dictionary
	indexes    *hybridReader // for its buffers
}

// reader starts on the values.
func (v pageValues) reader() (valueReader, error) {
	physical, width := v.leaf.physical, v.leaf.width
	switch encoding := v.page.encoding; {
	case v.page.usesDictionary():
		return v.dictionary.reader(v.in, v.indexes)
	case physical == pq.Boolean && encoding == pq.Plain:
		v.indexes.reset(v.in, 1)
		v.indexes.packed = int(v.page.entries+7) &^ 7 // like one packed run, without its header
		return v.readBooleans, nil
	case physical == pq.Boolean && encoding == pq.RLE:
		v.indexes.reset(v.in, 1)
		return v.readBooleans, v.in.skip(4) // their length
	case physical == pq.Boolean:
	case encoding == pq.Plain && width > 0:
		return v.readFixed, nil
	case encoding == pq.Plain:
		return v.readArrays, nil
	case encoding == pq.DeltaBinaryPacked && (physical == pq.Int32 || physical == pq.Int64):
		return deltaIntegers(v.in, width)
	case encoding == pq.DeltaLengthByteArray && width == 0:
		return v.deltaArrays(false)
	case encoding == pq.DeltaByteArray && (width == 0 || physical == pq.FixedLenByteArray):
		return v.deltaArrays(true)
	case encoding == pq.ByteStreamSplit && width > 0:
		return v.splitStreams()
	}
	return nil, unknownEncoding(v.page)
}

func (v pageValues) readBooleans(into *values, count int) error {
	added, err := into.grow(count)
	if err != nil {
		return err
	}
	return v.indexes.fill(added, 1)
}

func (v pageValues) readFixed(into *values, count int) error {
	added, err := into.grow(count * v.leaf.width)
	if err != nil {
		return err
	}
	return v.in.fill(added)
}

func (v pageValues) readArrays(into *values, count int) error {
	for range count {
		length, err := v.in.uint32()
		if err != nil || int64(length) > int64(v.page.size) {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		added, err := into.growArray(int(length))
		if err != nil {
			return err
		}
		if err := v.in.fill(added); err != nil {
			return err
		}
	}
	return nil
}

// splitStreams reads BYTE_STREAM_SPLIT, which is the transpose of the values' bytes.
func (v pageValues) splitStreams() (valueReader, error) {
	width := int64(v.leaf.width)
	start := v.in.position
	total := (v.payload.size - start) / width
	if start+total*width != v.payload.size {
		return nil, tables.Damaged("the streams of the page at byte %d differ in length", v.page.start)
	}
	var streams []byte
	done := int64(0)
	return func(into *values, n int) error {
		count := int64(n)
		if done+count > total {
			return io.ErrUnexpectedEOF
		}
		added, err := into.grow(int(count * width))
		if err != nil {
			return err
		}
		streams = slices.Grow(streams[:0], len(added))[:len(added)]
		for i := range width {
			if _, err := v.payload.ReadAt(streams[i*count:][:count], start+i*total+done); err != nil && err != io.EOF {
				return err
			}
		}
		done += count
		shape := tensor.Shape{count, width}
		layout.Copy(tensor.View{Data: added, Shape: shape, Strides: []int64{width, 1}, Size: 1},
			tensor.View{Data: streams, Shape: shape, Strides: []int64{1, count}, Size: 1})
		return nil
	}, nil
}

// narrow keeps the low bytes of integers that are stored as INT32. dst may be the start of src.
func narrow(dst, src []byte, size int) {
	stored := tensor.As[uint32](src)
	if size == 1 {
		truncate(dst, stored)
	} else {
		truncate(tensor.As[uint16](dst), stored)
	}
}

func truncate[T uint8 | uint16](dst []T, src []uint32) {
	dst = dst[:len(src)]
	for i, value := range src {
		dst[i] = T(value)
	}
}

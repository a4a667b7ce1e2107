package parquet

import (
	"cmp"
	"io"
	"slices"

	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

// dictionary is the dictionary page of a chunk. A large one, as of images, lies in scratch space.
type dictionary struct {
	of      *chunk // nil until it is loaded
	payload payload
	count   int
	width   int
	ends    []int32 // of each byte array in the payload
}

var errBadIndex = tables.Damaged("a page refers to a value that its dictionary lacks")

// load reads the dictionary of a chunk, unless it has it already.
func (d *dictionary) load(z *inflater, f *file, l *leaf, g *rowGroup, inMemory int64) error {
	pages := f.walkPages(l, g)
	if d.of == pages.chunk {
		return nil
	}
	d.of = nil
	p, err := pages.next()
	switch {
	case err != nil:
		return err
	case p.kind != pq.DictionaryPage:
		return tables.Damaged("the chunk at byte %d lacks its dictionary", pages.chunk.start)
	case p.encoding != pq.Plain && p.encoding != plainDictionary || l.physical == pq.Boolean:
		return unknownEncoding(&p)
	case int64(p.entries)*int64(cmp.Or(l.width, 4)) > int64(p.size): // a byte array takes at least its length
		return p.explain(io.ErrUnexpectedEOF)
	}
	d.count, d.width = int(p.entries), l.width
	if err := d.payload.load(z, f, &p, inMemory); err != nil {
		return err
	}
	if l.width == 0 {
		if err := d.findArrays(f); err != nil {
			return p.explain(err)
		}
	}
	d.of = pages.chunk
	return nil
}

func (d *dictionary) findArrays(f *file) error {
	if err := f.options.Afford(8*int64(d.count), "a dictionary"); err != nil {
		return err
	}
	var in cursor
	d.payload.start(&in)
	d.ends = slices.Grow(d.ends[:0], d.count)
	for range d.count {
		length, err := in.uint32()
		if err == nil {
			err = in.skip(int64(length))
		}
		if err != nil {
			return err
		}
		d.ends = append(d.ends, int32(in.position))
	}
	return nil
}

// narrow turns INT32 values that are in memory into smaller integers.
func (d *dictionary) narrow(size int) {
	if d.width > size && d.payload.scratch == nil {
		narrow(d.payload.data, d.payload.data[:d.count*d.width], size)
		d.width = size
	}
}

// reader starts on a page of indexes.
func (d *dictionary) reader(in *cursor, indexes *hybridReader) (valueReader, error) {
	width, err := in.ReadByte()
	if err == nil && width > 32 {
		err = errBadIndex
	}
	indexes.reset(in, int(width))
	return func(into *values, count int) error {
		for count > 0 {
			list, index, n, err := indexes.next(count)
			switch {
			case err != nil:
			case list != nil:
				err = d.appendList(into, list)
			default:
				err = d.appendRepeats(into, index, n)
			}
			if err != nil {
				return err
			}
			count -= n
		}
		return nil
	}, err
}

// append appends one value.
func (d *dictionary) append(into *values, index int32) (err error) {
	if uint32(index) >= uint32(d.count) {
		return errBadIndex
	}
	var added []byte
	start := int(index) * d.width
	if d.width > 0 {
		added, err = into.grow(d.width)
	} else {
		start = 4 // after its length
		if index > 0 {
			start += int(d.ends[index-1])
		}
		added, err = into.growArray(int(d.ends[index]) - start)
	}
	if len(added) == 0 {
		return err
	}
	if n, err := d.payload.ReadAt(added, int64(start)); n < len(added) {
		return err
	}
	return nil
}

func (d *dictionary) appendRepeats(into *values, index int32, count int) error {
	if d.width == 0 || into.discards {
		for range count {
			if err := d.append(into, index); err != nil {
				return err
			}
		}
		return nil
	}
	start := len(into.data)
	if err := d.append(into, index); err != nil {
		return err
	}
	if _, err := into.grow((count - 1) * d.width); err != nil {
		return err
	}
	repeatStart(into.data[start:], d.width)
	return nil
}

func (d *dictionary) appendList(into *values, indexes []int32) error {
	isWord := d.width == 1 || d.width == 2 || d.width == 4 || d.width == 8
	if !isWord || d.payload.scratch != nil {
		for _, index := range indexes {
			if err := d.append(into, index); err != nil {
				return err
			}
		}
		return nil
	}
	added, err := into.grow(len(indexes) * d.width)
	if err != nil {
		return err
	}
	table := d.payload.data[:d.count*d.width]
	switch d.width {
	case 1:
		return lookUp[uint8](added, table, indexes)
	case 2:
		return lookUp[uint16](added, table, indexes)
	case 4:
		return lookUp[uint32](added, table, indexes)
	}
	return lookUp[uint64](added, table, indexes)
}

func lookUp[T uint8 | uint16 | uint32 | uint64](dst, table []byte, indexes []int32) error {
	found, words := tensor.As[T](dst)[:len(indexes)], tensor.As[T](table)
	for i, index := range indexes {
		if uint(uint32(index)) >= uint(len(words)) {
			return errBadIndex
		}
		found[i] = words[uint32(index)]
	}
	return nil
}

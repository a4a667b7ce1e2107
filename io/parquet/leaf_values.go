package parquet

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"io"
	"math"
	"math/bits"

	pq "github.com/parquet-go/parquet-go/format"
)

// This file starts a leafReader on the values of its page.

// openValues waits until a value is wanted, since a page of nulls may have no bytes for them at all.
func (r *leafReader) openValues(z *inflater) (err error) {
	if r.page.usesDictionary() && r.dictionary.of != r.pages.chunk {
		pages := r.file.walkPages(r.leaf, r.group)
		first, err := pages.next()
		if err != nil {
			return err
		}
		if size := int64(first.size); size > r.inMemory && size <= smallPage {
			return r.expandPage(z)
		}
		if err := r.dictionary.load(z, r.file, r.leaf, r.group, r.inMemory); err != nil {
			return err
		}
	}
	r.readValues, err = r.valuesOf(&r.page, &r.dictionary).reader()
	return err
}

func (r *leafReader) valuesOf(p *page, d *dictionary) pageValues {
	return pageValues{r.file, r.leaf, p, &r.in, &r.payload, d, &r.indexes}
}

// expandPage looks up all the values of a page now, and keeps them in scratch space. It is for a table with too many columns
// to hold a dictionary for each. To look up short values in scratch space would take a system call for every one.
func (r *leafReader) expandPage(z *inflater) error {
	var d dictionary
	if err := d.load(z, r.file, r.leaf, r.group, smallPage); err != nil {
		return err
	}
	lookUp, err := r.valuesOf(&r.page, &d).reader()
	if err != nil {
		return err
	}
	count, err := r.countValues()
	if err != nil {
		return err
	}
	r.expanded.close()
	r.expanded = payload{scratch: r.file.options.Scratch.NewScratch()}
	out := bufio.NewWriterSize(io.NewOffsetWriter(r.expanded.scratch, 0), stripBytes)
	width, step := r.leaf.width, 1
	if width > 0 {
		step = max(1, stripBytes/width)
	}
	strip := values{limit: max(smallPage, stripBytes)}
	for ; count > 0; count -= step {
		strip.data, strip.ends = strip.data[:0], strip.ends[:0]
		if err := lookUp(&strip, min(count, step)); err != nil {
			return err
		}
		plain := out.AvailableBuffer()
		if width == 0 {
			plain = binary.LittleEndian.AppendUint32(plain, uint32(len(strip.data)))
		}
		n, err := out.Write(append(plain, strip.data...))
		if err != nil {
			return err
		}
		r.expanded.size += int64(n)
	}
	r.expanded.start(&r.in)
	r.readValues, err = r.valuesOf(&page{start: r.page.start, size: math.MaxInt32, encoding: pq.Plain}, nil).reader()
	return cmp.Or(err, out.Flush())
}

// countValues counts those of the whole page.
func (r *leafReader) countValues() (count int, err error) {
	left := int(r.page.entries)
	if r.leaf.def == 0 {
		return left, nil
	}
	var defs hybridReader
	defs.reset(&cursor{data: r.levels.defs.encoded}, bits.Len8(r.leaf.def))
	for left > 0 {
		def, n, err := defs.run(left)
		if err != nil {
			return 0, err
		}
		if def == int32(r.leaf.def) {
			count += n
		}
		left -= n
	}
	return count, nil
}

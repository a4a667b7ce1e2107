package parquet

import (
	"cmp"
	"errors"
	"io"
	"math/bits"

	pq "github.com/parquet-go/parquet-go/format"

	"github.com/tproc/tproc/internal/store"
)

// tensorPages is the pages that hold the values of a tensor. It implements store.Frames.
type tensorPages struct {
	file *file
	leaf *leaf
	size int // of an element, which is less than the leaf's width for small integers
	list []tensorPage
}

type tensorPage struct {
	page
	group           *rowGroup
	values          int32
	levelBytes      int32 // how much of the payload comes before the values
	dictionaryBytes int32
}

func (t *tensorPages) Len() int { return len(t.list) }

// Frame gives no codec for a page whose values lie in the file as the tensor has them.
func (t *tensorPages) Frame(i int) (store.Codec, int64) {
	p := &t.list[i]
	length := int64(p.values) * int64(t.size)
	isAsStored := p.encoding == pq.Plain && t.size == t.leaf.width && t.leaf.physical != pq.Boolean
	if isAsStored && p.codec == pq.Uncompressed && p.crc == 0 && int64(p.levelBytes)+length <= int64(p.size) {
		return nil, length
	}
	codec := pageCodec{codec: p.codec, payload: roundUp(p.size)}
	if p.usesDictionary() {
		codec.dictionary = roundUp(p.dictionaryBytes)
	}
	return codec, length
}

// roundUp rounds a size up by at most a quarter, so that pages of about one size share their decoders.
func roundUp(size int32) int64 {
	step := max(64<<10, int64(1)<<bits.Len32(uint32(size))/8)
	return (int64(size) + step - 1) / step * step
}

func (t *tensorPages) Open(i int, decoder store.Decoder) (io.Reader, error) {
	p := &t.list[i]
	if decoder == nil {
		return io.NewSectionReader(t.file.in, p.payloadStart()+int64(p.levelBytes), int64(p.values)*int64(t.size)), nil
	}
	d := decoder.(*pageDecoder)
	return d, d.explain(d.open(t, p))
}

// pageCodec is the store.Codec of pages with some sizes of payload and dictionary.
type pageCodec struct {
	codec               pq.CompressionCodec
	payload, dictionary int64
}

func (c pageCodec) Memory() int64 {
	memory := inflaterBytes(c.codec, max(c.payload, c.dictionary)) + 2*stripBytes
	for _, size := range []int64{c.payload, c.dictionary} {
		if size <= smallPage {
			memory += size
		}
	}
	return memory
}

func (pageCodec) NewDecoder() (store.Decoder, error) { return new(pageDecoder), nil }

// stripBytes is how much is decoded at once where that takes a buffer.
const stripBytes = 64 << 10

// pageDecoder reads the values of one page after another as a tensor's bytes.
type pageDecoder struct {
	inflater   inflater
	payload    payload
	dictionary dictionary
	in         cursor
	indexes    hybridReader

	tensor *tensorPages
	page   *tensorPage
	read   valueReader
	width  int // of the values that read gives
	left   int
	strip  values
	unread []byte // of the strip
}

// Reset is never called: tensorPages.Open starts the decoder on a page.
func (*pageDecoder) Reset(io.Reader) error { return errors.ErrUnsupported }

func (d *pageDecoder) open(t *tensorPages, p *tensorPage) (err error) {
	d.tensor, d.page = t, p
	d.width, d.left, d.unread = t.leaf.width, int(p.values), nil
	if p.usesDictionary() {
		if err := d.dictionary.load(&d.inflater, t.file, t.leaf, p.group, smallPage); err != nil {
			return err
		}
		d.dictionary.narrow(t.size)
		d.width = d.dictionary.width
	}
	if err := d.openPayload(); err != nil {
		return err
	}
	if err := d.in.skip(int64(p.levelBytes)); err != nil {
		return err
	}
	d.read, err = pageValues{t.file, t.leaf, &p.page, &d.in, &d.payload, &d.dictionary, &d.indexes}.reader()
	return err
}

// openPayload inflates a large payload as it is read, unless its encoding needs all of it at once.
func (d *pageDecoder) openPayload() error {
	f, p := d.tensor.file, &d.page.page
	if p.size <= smallPage || p.encoding == pq.ByteStreamSplit {
		err := d.payload.load(&d.inflater, f, p, smallPage)
		d.payload.start(&d.in)
		return err
	}
	if err := f.verify(p); err != nil {
		return err
	}
	inflated, err := d.inflater.stream(f, p)
	d.in.reset(nil, inflated)
	return err
}

func (d *pageDecoder) explain(err error) error {
	return d.tensor.file.inLeaf(d.tensor.leaf, d.page.explain(err))
}

func (d *pageDecoder) Read(p []byte) (int, error) {
	size := d.tensor.size
	switch {
	case len(d.unread) > 0:
	case d.left == 0:
		return 0, cmp.Or(d.explain(d.finish()), io.EOF)
	case d.width == size && len(p) >= size:
		count := min(d.left, len(p)/size)
		if d.page.encoding != pq.Plain {
			count = min(count, max(1, stripBytes/size))
		}
		if err := d.decode(&values{data: p[:0:len(p)], limit: len(p)}, count); err != nil {
			return 0, err
		}
		return count * size, nil
	default:
		count := min(d.left, max(1, stripBytes/d.width))
		d.strip = values{data: d.strip.data[:0], limit: d.tensor.file.largestValue()}
		if err := d.decode(&d.strip, count); err != nil {
			return 0, err
		}
		if d.width > size {
			narrow(d.strip.data, d.strip.data, size)
		}
		d.unread = d.strip.data[:count*size]
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func (d *pageDecoder) decode(into *values, count int) error {
	d.left -= count
	return d.explain(d.read(into, count))
}

// finish reads a streamed payload to its end, where its decoder compares a checksum, and frees any scratch space.
func (d *pageDecoder) finish() (err error) {
	if d.in.more != nil {
		_, err = io.Copy(io.Discard, d.in.more)
		d.in.more = nil
	}
	d.payload.close()
	if d.dictionary.payload.scratch != nil {
		d.dictionary.payload.close()
		d.dictionary.of = nil
	}
	return err
}

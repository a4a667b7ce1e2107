package npz

import (
	"bytes"
	"context"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	// A member is compressed in independent chunks of chunkBytes, so the output does not depend on the number of threads.
	chunkBytes = 512 << 10
	// chunkMemory is a chunk's input, output and compressor.
	chunkMemory = 5 * chunkBytes
	// level is the lowest that shrinks data with few repeats, such as weights. Lower levels store such data uncompressed.
	level = 7
)

// chunk is a piece of a member. Each ends on a byte boundary, so laid end to end they are one deflate stream.
type chunk struct {
	member      *member
	first, last bool
	plain       []byte
	packed      bytes.Buffer
	compressor  *flate.Writer
	working     sync.WaitGroup
}

var chunks = sync.Pool{New: func() any {
	c := &chunk{plain: make([]byte, 0, chunkBytes)}
	c.packed.Grow(chunkBytes + chunkBytes/64)
	c.compressor, _ = flate.NewWriter(nil, level) // only a wrong level fails
	return c
}}

// compress has no errors to report, as it writes to memory.
func (c *chunk) compress() {
	c.packed.Reset()
	c.compressor.Reset(&c.packed)
	_, _ = c.compressor.Write(c.plain)
	if c.last {
		_ = c.compressor.Close()
	} else {
		_ = c.compressor.Flush()
	}
}

func (c *chunk) release() {
	c.working.Wait()
	c.member = nil
	c.plain = c.plain[:0]
	chunks.Put(c)
}

func (a *archive) deflatedLayout(memory int64) *format.Layout {
	var count int64
	for i := range a.members {
		count += tensor.CeilDiv(a.members[i].Size, chunkBytes)
	}
	// Spare chunks keep the cores busy while the oldest is waited for and written.
	count = min(count, int64(2*runtime.GOMAXPROCS(0)+1))
	if memory > 0 {
		count = min(count, memory/chunkMemory)
	}
	count = max(count, 1)
	write := func(ctx context.Context, out store.Output, data format.Filler) error {
		d := &deflater{out: out, limit: int(count)}
		defer d.release()
		return d.writeArchive(ctx, slices.Clone(a.members), a.comment, data)
	}
	return &format.Layout{Size: -1, Memory: count * chunkMemory, Write: write}
}

// deflater compresses chunks in parallel, across members too, and writes them in order.
type deflater struct {
	out     io.Writer
	written int64
	records []byte // zip records that wait for the next write
	limit   int
	queue   []*chunk // being compressed, oldest first
	filling *chunk
}

func (d *deflater) writeArchive(ctx context.Context, members []member, comment Comment, data format.Filler) error {
	for i := range members {
		if err := d.begin(&members[i], true); err != nil {
			return err
		}
		if err := members[i].stream(ctx, d, data); err != nil {
			return err
		}
		d.submit(true)
	}
	for len(d.queue) > 0 {
		if err := d.writeOldest(); err != nil {
			return err
		}
	}
	_, err := d.out.Write(appendDirectory(d.records, members, d.written+int64(len(d.records)), comment))
	return err
}

// Write adds to the current member.
func (d *deflater) Write(p []byte) (n int, err error) {
	for n < len(p) {
		if len(d.filling.plain) == chunkBytes {
			m := d.filling.member
			d.submit(false)
			if err := d.begin(m, false); err != nil {
				return n, err
			}
		}
		piece := p[n:min(len(p), n+chunkBytes-len(d.filling.plain))]
		d.filling.plain = append(d.filling.plain, piece...)
		n += len(piece)
	}
	return n, nil
}

func (d *deflater) begin(m *member, first bool) error {
	if len(d.queue) == d.limit {
		if err := d.writeOldest(); err != nil {
			return err
		}
	}
	d.filling = chunks.Get().(*chunk)
	d.filling.member = m
	d.filling.first = first
	return nil
}

func (d *deflater) submit(last bool) {
	c := d.filling
	c.last = last
	c.working.Go(c.compress)
	d.queue = append(d.queue, c)
	d.filling = nil
}

func (d *deflater) writeOldest() error {
	c := d.queue[0]
	d.queue = slices.Delete(d.queue, 0, 1)
	defer c.release()
	c.working.Wait()
	if c.first {
		c.member.Offset = d.written + int64(len(d.records))
		if err := d.put(c.member.AppendLocal(d.records)); err != nil {
			return err
		}
	}
	c.member.PackedSize += int64(c.packed.Len())
	if c.last {
		d.records = c.member.AppendDescriptor(d.records[:0])
	}
	return d.put(c.packed.Bytes())
}

func (d *deflater) put(p []byte) error {
	n, err := d.out.Write(p)
	d.written += int64(n)
	return err
}

// release waits for the chunks still at work, so that none outlives a failed write.
func (d *deflater) release() {
	for _, c := range append(d.queue, d.filling) {
		if c != nil {
			c.release()
		}
	}
}

package store

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
)

const decoderBytes = 64 << 10

// copyCodec's decoders copy their source, and count the bytes.
type copyCodec struct{ inflated atomic.Int64 }

func (*copyCodec) Memory() int64                  { return decoderBytes }
func (c *copyCodec) NewDecoder() (Decoder, error) { return &copyDecoder{codec: c}, nil }

type copyDecoder struct {
	codec  *copyCodec
	source io.Reader
}

func (d *copyDecoder) Reset(source io.Reader) error { d.source = source; return nil }

func (d *copyDecoder) Read(p []byte) (int, error) {
	n, err := d.source.Read(p)
	d.codec.inflated.Add(int64(n))
	return n, err
}

type evenFrames struct {
	codec  *copyCodec
	data   []byte
	length int
	ending error // of each frame
}

func (f evenFrames) Len() int                 { return len(f.data) / f.length }
func (f evenFrames) Frame(int) (Codec, int64) { return f.codec, int64(f.length) }

func (f evenFrames) Open(i int, d Decoder) (io.Reader, error) {
	return d, d.Reset(io.MultiReader(bytes.NewReader(f.data[i*f.length:][:f.length]), iotest.ErrReader(f.ending)))
}

// crowd is streams of different bytes that share a pool.
type crowd struct {
	*testing.T
	pool    *Pool
	limit   int64
	codec   copyCodec
	data    [][]byte
	streams []*Stream
}

const frameBytes = 8000

func newCrowd(t *testing.T, limit int64, streams, frames int, ending error) *crowd {
	c := &crowd{T: t, pool: NewPool(limit), limit: limit}
	scratch, all := NewScratchSpace(t.TempDir(), 1<<20), seeded.Bytes(streams+frames*frameBytes)
	for i := range streams {
		data := all[i:][:frames*frameBytes]
		c.data = append(c.data, data)
		c.streams = append(c.streams, NewFrameStream(evenFrames{&c.codec, data, frameBytes, ending}, c.pool, scratch))
	}
	t.Cleanup(c.close)
	return c
}

func (c *crowd) read(stream, offset, length int) {
	got := make([]byte, length)
	if _, err := c.streams[stream].ReadOnceAt(got, int64(offset)); err != nil || !bytes.Equal(got, c.data[stream][offset:][:length]) {
		c.Errorf("stream %d differs at %d: %v", stream, offset, err)
	}
}

func (c *crowd) close() {
	for _, stream := range c.streams {
		must.OK(c, stream.Close())
	}
	if counts := c.pool.Counts(); counts.InUse != 0 || counts.Peak > max(c.limit, decoderBytes) {
		c.Errorf("a pool of %d bytes ends with %+v", c.limit, counts)
	}
}

func TestStreamsInOrderInflateOnceAndReuseDecoders(t *testing.T) {
	c := newCrowd(t, 1<<20, 50, 4, io.EOF)
	for i, data := range c.data {
		c.read(i, 0, len(data))
	}
	if counts, inflated := c.pool.Counts(), c.codec.inflated.Load(); counts.Evictions > 0 || counts.Made > 8 ||
		inflated != 50*4*frameBytes {
		t.Errorf("%d bytes inflated; %+v", inflated, counts)
	}
}

func TestAbandonedStreamsCostNothingMore(t *testing.T) {
	c := newCrowd(t, 3*decoderBytes, 100, 1, io.EOF)
	for i := range c.streams {
		c.read(i, 0, 10)
	}
	if counts, inflated := c.pool.Counts(), c.codec.inflated.Load(); counts.Evictions != 97 || counts.Made != 3 ||
		inflated != 100*10 {
		t.Errorf("%d bytes inflated; %+v", inflated, counts)
	}
}

func TestLeastRecentlyUsedIsEvicted(t *testing.T) {
	c := newCrowd(t, 2*decoderBytes, 20, 1, io.EOF)
	for i := 1; i < len(c.streams); i++ {
		c.read(0, 10*(i-1), 10)
		c.read(i, 0, 10)
	}
	if inflated := c.codec.inflated.Load(); inflated != 19*20 {
		t.Errorf("%d bytes inflated: the busy stream has started again", inflated)
	}
}

func TestStreamsReadInTurnsStayLinear(t *testing.T) {
	const streams, frames, step = 30, 6, 250
	for _, limit := range []int64{1, 3 * decoderBytes, 12 * decoderBytes} {
		c := newCrowd(t, limit, streams, frames, io.EOF)
		for offset := 0; offset < frames*frameBytes; offset += step {
			for i := range streams {
				c.read(i, offset, step)
			}
		}
		if inflated := c.codec.inflated.Load(); inflated > 2*streams*frames*frameBytes || c.pool.Counts().Evictions == 0 {
			t.Errorf("limit %d: %d bytes inflated; %+v", limit, inflated, c.pool.Counts())
		}
	}
}

func TestManyGoroutinesShareAPool(t *testing.T) {
	const streams, frames, pieces = 12, 10, 40
	for _, limit := range []int64{1, 2 * decoderBytes, 8 * decoderBytes} {
		c := newCrowd(t, limit, streams, frames, io.EOF)
		order := rand.New(rand.NewPCG(3, 4)).Perm(streams * 2)
		var readers sync.WaitGroup
		for _, job := range order {
			readers.Go(func() {
				const piece = frames * frameBytes / pieces
				for i := job % 2; i < pieces; i += 2 {
					c.read(job/2, i*piece, piece)
					c.pool.Reserve(decoderBytes / 2)()
				}
			})
		}
		readers.Wait()
	}
}

func TestEvictionKeepsAFramesError(t *testing.T) {
	for _, first := range []int{10, frameBytes - 10} { // one starts again, and the other is spilled at once
		c := newCrowd(t, 1, 2, 1, errors.New("bad checksum"))
		c.read(0, 0, first)
		c.read(1, 0, 1)
		_, err := c.streams[0].ReadAt(make([]byte, frameBytes-first), int64(first))
		if err == nil || !strings.Contains(err.Error(), "bad checksum") {
			t.Errorf("after %d bytes: %v", first, err)
		}
	}
}

func TestManySkipsMakeFewSpans(t *testing.T) {
	data := seeded.Bytes(1 << 20)
	stream, _ := streamOf(t, bytes.NewReader(data), int64(len(data)))
	got := make([]byte, len(data))
	for _, first := range []int{256, 0} {
		for at := first; at < len(data); at += 512 {
			must.Get(stream.ReadOnceAt(got[at:at+256], int64(at)))
		}
	}
	if !bytes.Equal(got, data) || len(stream.spans) > 2 {
		t.Errorf("wrong bytes, or %d spans", len(stream.spans))
	}
}

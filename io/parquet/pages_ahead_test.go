package parquet

import (
	"slices"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// distantInput counts the reads that would have waited for a round trip.
type distantInput struct {
	store.Input
	fetched []byteRange
	waits   int
}

func (d *distantInput) Prefetch(offset, length int64) {
	d.fetched = append(d.fetched, byteRange{offset, offset + length})
}

func (d *distantInput) ReadAt(p []byte, offset int64) (int, error) {
	if !slices.ContainsFunc(d.fetched, func(r byteRange) bool { return r.start <= offset && offset+int64(len(p)) <= r.end }) {
		d.waits++
	}
	return d.Input.ReadAt(p, offset)
}

func TestHeadersAreFetchedAhead(t *testing.T) {
	const pages = 40
	x := &format.Tensor{Name: "x", Type: tensor.Float32, Shape: tensor.Shape{pages * pageBytes / 1024, 256}}
	data := formattest.Filler{x: seeded.Bytes(int(x.Bytes()))}
	written := formattest.Encode(t, Format, &format.File{Tensors: []*format.Tensor{x}}, data, writeOptions(""))
	in := &distantInput{Input: formattest.Bytes("x.parquet", written)}
	opened := must.Get(read(t.Context(), in, formattest.Options()))
	defer opened.Close() //nolint:errcheck // only read
	must.Get(opened.Tensors[0].Data.Source.ReadAt(make([]byte, 4), 0))
	if in.waits > pages/4 {
		t.Errorf("finding %d pages waits %d times", pages, in.waits)
	}
}

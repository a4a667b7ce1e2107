package arrow

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tproc/tproc/internal/inflate"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/io/format/formattest"
)

// allocated gives the bytes that a call takes from the heap, garbage included.
func allocated(call func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	call()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

// packedBy writes in two calls, so that a frame cannot declare its size.
func packedBy(t *testing.T, w compressor, data []byte) []byte {
	var out bytes.Buffer
	w.Reset(&out)
	must.Get(w.Write(data[:len(data)/2]))
	must.Get(w.Write(data[len(data)/2:]))
	must.OK(t, w.Close())
	return out.Bytes()
}

func TestDecodersHoldWhatTheySay(t *testing.T) {
	data := slices.Repeat(counting[int32](50_000), 5) // its matches reach back past a block
	zstdWith := func(window int) *zstd.Encoder { return must.Get(zstd.NewWriter(nil, zstd.WithWindowSize(window))) }
	small := zstdWith(1<<10).EncodeAll(data[:1000], nil)
	for name, test := range map[string]struct {
		codec  codec
		packed []byte
		most   int64
	}{
		"small window":            {zstdCodec, packedBy(t, zstdWith(64<<10), data), 1 << 20},
		"window larger than data": {zstdCodec, packedBy(t, zstdWith(32<<20), data), 2 << 20},
		"one segment":             {zstdCodec, zstdWith(8<<20).EncodeAll(data, nil), 2 << 20},
		"two frames":              {zstdCodec, zstdWith(1<<20).EncodeAll(data[1000:], small), 9 << 20},
		"lz4 blocks of 4 MiB":     {lz4Codec, packedBy(t, lz4.NewWriter(nil), data), 9 << 20},
		"our lz4":                 {lz4Codec, packedBy(t, must.Get(lz4Codec.newCompressor()), data), 1 << 20},
	} {
		size, got := int64(len(data)), make([]byte, len(data))
		decoder := test.codec.decoderFor(test.packed[:frameHeaderBytes], size, inflate.UsualWindow)
		b := compressedBuffer{decoder, 0, int64(len(test.packed)), size}
		held := allocated(func() {
			must.Get(io.ReadFull(must.Get(b.inflate(bytes.NewReader(test.packed), must.Get(b.decoder.NewDecoder()))), got))
		})
		if says := b.decoder.Memory(); !bytes.Equal(got, data) || held > says || says > test.most {
			t.Errorf("%s: wrong bytes, or it holds %d and says %d", name, held, says)
		}
	}
}

func TestWindowPastTheBudgetIsRefused(t *testing.T) {
	const window64MiB = "\x28\xb5\x2f\xfd\x00\x80\x01\x00\x00"
	b := compressedBuffer{decoder: zstdCodec.decoderFor([]byte(window64MiB), 1<<30, inflate.UsualWindow)}
	_, err := b.inflate(nil, nil)
	formattest.WantError(t, err, "raise memory")
}

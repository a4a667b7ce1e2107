// Package inflate has the decoders that formats share, and that stay within a known amount of memory.
package inflate

import (
	"bytes"
	"io"
	"math/bits"

	"github.com/klauspost/compress/zstd"

	"github.com/tproc/tproc/internal/store"
)

const (
	zstdBlockBytes = 128 << 10
	// UsualWindow is the largest that zstd's levels up to 19 choose. Every budget allows it.
	UsualWindow = 8 << 20
)

// ZstdWindowFor gives the smallest codec that keeps so many bytes of earlier output.
func ZstdWindowFor(window int64) ZstdWindow {
	return ZstdWindow(bits.Len64(uint64(max(window, zstdBlockBytes) - 1)))
}

// ZstdWindow is the store.Codec of zstd frames, as the base-2 logarithm of their largest window.
type ZstdWindow uint8

func (w ZstdWindow) Memory() int64 { return 1<<w + 6*zstdBlockBytes }

func (w ZstdWindow) NewDecoder() (store.Decoder, error) {
	decoder, err := zstd.NewReader(nil,
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(1<<w))
	return &zstdReader{Decoder: decoder, window: w}, err
}

type zstdReader struct {
	*zstd.Decoder
	window ZstdWindow
	start  [6]byte // the magic number, the flags and the window
}

// Reset lowers the window that the frame declares to the decoder's, which the caller has found to be enough.
// A writer that streams declares its largest window however little it writes, and the decoder would allocate that.
func (r *zstdReader) Reset(source io.Reader) error {
	const zstdMagic, singleSegment, leastLogarithm = "\x28\xb5\x2f\xfd", 1 << 5, 10
	if _, err := io.ReadFull(source, r.start[:]); err != nil {
		return err
	}
	if string(r.start[:4]) == zstdMagic && r.start[4]&singleSegment == 0 {
		r.start[5] = min(r.start[5], byte(r.window-leastLogarithm)<<3)
	}
	return r.Decoder.Reset(io.MultiReader(bytes.NewReader(r.start[:]), source))
}

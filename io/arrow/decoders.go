package arrow

import (
	"bytes"
	"io"
	"math/bits"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tproc/tproc/internal/store"
)

// frameHeaderBytes is enough of a compressed buffer to tell which decoder it needs.
const frameHeaderBytes = zstd.HeaderMaxSize

// decoderFor gives the codec for a buffer that starts with header, and inflates to size bytes.
// It gives nil for a zstd window past mostWindow. A damaged header is left for the decoder to report.
func (c codec) decoderFor(header []byte, size, mostWindow int64) store.Codec {
	if c == lz4Codec {
		return lz4DecoderFor(header)
	}
	window := zstdWindowOf(header, size)
	if window > mostWindow {
		return nil
	}
	return zstdWindow(bits.Len64(uint64(max(window, zstdBlockBytes) - 1)))
}

const (
	zstdBlockBytes = 128 << 10
	// usualWindow is the largest that zstd's levels up to 19 choose. Every budget allows it.
	usualWindow = 8 << 20
)

// zstdWindowOf gives how many bytes of earlier output a decoder must keep for a buffer. It never needs more than the buffer's size.
func zstdWindowOf(header []byte, size int64) int64 {
	var frame zstd.Header
	if frame.Decode(header) != nil {
		return 0
	}
	window := frame.WindowSize
	if frame.SingleSegment {
		window = frame.FrameContentSize
	}
	if frame.Skippable || frame.HasFCS && frame.FrameContentSize < uint64(size) {
		return int64(max(usualWindow, min(window, uint64(size)))) // more frames follow, whose windows are not known
	}
	return int64(min(window, uint64(size)))
}

// zstdWindow is the store.Codec of zstd frames, as the base-2 logarithm of their largest window.
type zstdWindow uint8

func (w zstdWindow) Memory() int64 { return 1<<w + 6*zstdBlockBytes }

func (w zstdWindow) NewDecoder() (store.Decoder, error) {
	decoder, err := zstd.NewReader(nil,
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(1<<w))
	return &zstdReader{Decoder: decoder, window: w}, err
}

type zstdReader struct {
	*zstd.Decoder
	window zstdWindow
	start  [6]byte // the magic number, the flags and the window
}

// Reset lowers the window that the frame declares to the decoder's, which zstdWindowOf has found to be enough.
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

func lz4DecoderFor(header []byte) store.Codec {
	const lz4Magic, legacyBlocks = "\x04\x22\x4d\x18", lz4Blocks(23)
	switch {
	case bytes.HasPrefix(header, []byte(linkedHeader)):
		return linkedBlocks{}
	case len(header) > 5 && bytes.HasPrefix(header, []byte(lz4Magic)):
		return lz4Blocks(8 + 2*(header[5]>>4&7))
	}
	return legacyBlocks
}

// lz4Blocks is the store.Codec of lz4 frames, as the base-2 logarithm of their block size.
type lz4Blocks uint8

// Memory covers one block as it is stored, the same block inflated, and the earlier output that linked blocks refer to.
func (b lz4Blocks) Memory() int64 { return 2<<b + 4*linkedBlockBytes }

func (lz4Blocks) NewDecoder() (store.Decoder, error) { return lz4Reader{lz4.NewReader(nil)}, nil }

type lz4Reader struct{ *lz4.Reader }

func (r lz4Reader) Reset(source io.Reader) error {
	r.Reader.Reset(source)
	return nil
}

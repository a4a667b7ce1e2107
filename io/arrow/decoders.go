package arrow

import (
	"bytes"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tproc/tproc/internal/inflate"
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
	return inflate.ZstdWindowFor(window)
}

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
		return int64(max(inflate.UsualWindow, min(window, uint64(size)))) // more frames follow, whose windows are not known
	}
	return int64(min(window, uint64(size)))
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

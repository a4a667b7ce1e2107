package blosc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

func TestReadsWhatCBloscWrote(t *testing.T) {
	data := must.Get(os.ReadFile("testdata/data.bin"))
	var r Reader
	for name, chunk := range samples() {
		t.Run(name, func(t *testing.T) {
			digits := strings.TrimSuffix(name[strings.LastIndex(name, "-")+1:], ".blosc")
			want := data[:must.Get(strconv.Atoi(digits))]
			for _, piece := range []int{7, 5000, len(want) + 1} {
				checkDecodes(t, &r, chunk, want, piece)
			}
			checkDecodes(t, &r, append(chunk, "padding"...), want, 5000)
		})
	}
}

// Another version of c-blosc could make other choices, and then the samples would test less than they seem to.
func TestSamplesHaveEveryLayout(t *testing.T) {
	seen := map[string]bool{}
	note := func(layout string, found bool) { seen[layout] = seen[layout] || found }
	for name, chunk := range samples() {
		h := must.Get(parseHeader(chunk, int64(len(chunk))))
		if h.stored != (strings.HasPrefix(name, "stored") || h.length == 0) {
			t.Errorf("%s: stored is %v", name, h.stored)
		}
		if h.stored {
			continue
		}
		split := h.streams(h.blockSize) > 1
		short := h.length%h.blockSize > 0
		note("split blocks and a short one", split && short)
		note("unsplit blocks and a short one", !split && short)
		note("bits that are not shuffled", h.shuffle == BitShuffle && h.shuffleOf(h.blockSize) == NoShuffle)
		for i := 1; i < h.blocks(); i++ {
			offsets := chunk[headerBytes+numberBytes*(i-1):]
			note("blocks out of order", number(offsets) > number(offsets[numberBytes:]))
		}
	}
	if len(seen) == 0 {
		t.Fatal("there are no samples")
	}
	for layout, found := range seen {
		if !found {
			t.Errorf("no sample has %s", layout)
		}
	}
}

// withBlocks encodes data in blocks of a size that an Encoder would not choose.
func withBlocks(o Options, data []byte, blockSize int) []byte {
	var chunk file
	w := must.Get(NewEncoder(o)).NewWriter(&chunk, int64(len(data)))
	w.header.blockSize = blockSize
	w.header.size = int(w.header.firstBlock())
	must.Get(w.Write(data))
	must.Get(w.Close())
	return chunk
}

func TestReadsMoreBlocksThanItHoldsOffsets(t *testing.T) {
	const blockSize = 128
	for _, blocks := range []int{offsetsAtOnce, offsetsAtOnce + 1, 2*offsetsAtOnce + 3} {
		data := image(blocks * blockSize)
		checkDecodes(t, new(Reader), withBlocks(Options{LZ4, 5, ByteShuffle, 2}, data, blockSize), data, 1000)
	}
}

type countingSource struct {
	source *bytes.Reader
	bytes  int
}

func (c *countingSource) ReadAt(p []byte, offset int64) (int, error) {
	c.bytes += len(p)
	return c.source.ReadAt(p, offset)
}

// Reading a byte twice would cost a remote source another request.
func TestReadsEachByteOnce(t *testing.T) {
	data := image(2 << 20)
	for _, level := range []int{0, 5} {
		chunk := encode(Options{LZ4, level, ByteShuffle, 2}, data)
		for _, piece := range []int{1000, len(data)} {
			source := &countingSource{source: bytes.NewReader(chunk)}
			must.Get(decode(new(Reader), source, len(chunk), piece))
			if source.bytes != len(chunk) {
				t.Errorf("level %d in pieces of %d: read %d bytes of %d", level, piece, source.bytes, len(chunk))
			}
		}
	}
}

// The rest of the caller's array may be another worker's.
func TestWritesNothingPastItsBuffer(t *testing.T) {
	var r Reader
	for name, chunk := range samples() {
		must.OK(t, r.Reset(inMemory(chunk), int64(len(chunk))))
		guard := bytes.Repeat([]byte{0xa5}, 2*spareBytes)
		array := append(make([]byte, r.Len()), guard...)
		must.Get(r.Read(array[:r.Len()]))
		if !bytes.HasSuffix(array, guard) {
			t.Errorf("%s: the bytes after the buffer changed", name)
		}
	}
}

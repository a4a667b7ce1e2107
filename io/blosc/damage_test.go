package blosc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
)

// Where a header has its fields.
const (
	atVersion, atStreamVersion, atFlags, atTypeSize = 0, 1, 2, 3
	atLength, atBlockSize, atSize                   = 4, 8, 12
)

// checkRefused also checks that finding the fault takes no more memory than reading a sound chunk does.
func checkRefused(t *testing.T, chunk []byte, want string) {
	t.Helper()
	var err error
	used := allocated(func() { _, err = decode(new(Reader), bytes.NewReader(chunk), len(chunk), 100) })
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
	if used > ReaderMemory {
		t.Errorf("%q took %d bytes", want, used)
	}
}

func TestRefusesBadHeaders(t *testing.T) {
	type edit func(chunk []byte)
	setByte := func(at int, value byte) edit { return func(chunk []byte) { chunk[at] = value } }
	setNumbers := func(at int, values ...int) edit {
		return func(chunk []byte) {
			for i, value := range values {
				putNumber(chunk[at+numberBytes*i:], value)
			}
		}
	}
	sound := encode(Options{LZ4, 5, ByteShuffle, 2}, image(4096))
	const firstStream = headerBytes + numberBytes
	for _, c := range []struct {
		edit edit
		want string
	}{
		{setByte(atFlags, byte(snappy)<<compressorShift), "uses snappy; only blosclz"},
		{setByte(atFlags, 7<<compressorShift), "uses compressor 7"},
		{setByte(atVersion, 5), "Blosc2"},
		{setByte(atFlags, flagByteShuffle|flagBitShuffle), "Blosc2"},
		{setByte(atFlags, flagDelta), "Blosc2"},
		{setByte(atVersion, 'P'), "not a Blosc chunk"},
		{setByte(atStreamVersion, 2), "version 2 of lz4"},
		{setByte(atFlags, flagStored), "but its header gives 4096"},
		{setByte(atTypeSize, 0), "have no size"},
		{setByte(atTypeSize, 3), "in elements of 3"},
		{setNumbers(atLength, -1), "for -1 of data"},
		{setNumbers(atLength, math.MaxInt32), "for 2147483647 of data"},
		{setNumbers(atLength, 1<<30), "cannot hold 262144 blocks"},
		{setNumbers(atLength, 1<<30, 1<<30), "past the limit of 32 MiB"},
		{setNumbers(atBlockSize, 0), "blocks of 0 bytes"},
		{setNumbers(atBlockSize, 8192), "blocks of 8192 bytes"},
		{setNumbers(atSize, 15), "gives 15 bytes"},
		{setNumbers(atSize, len(sound)+1), "cut short"},
		{setNumbers(headerBytes, 0), "block 0 starts at byte 0"},
		{setNumbers(headerBytes, len(sound)), "outside the range"},
		{setNumbers(firstStream, -1), "stored length as -1"},
		{setNumbers(firstStream, 2049), "stored length as 2049"},
	} {
		chunk := slices.Clone(sound)
		c.edit(chunk)
		checkRefused(t, chunk, c.want)
	}
}

func TestRefusesChunksCutShort(t *testing.T) {
	var r Reader
	for name, chunk := range samples() {
		for size := 0; size < len(chunk); size += 1 + size/20 {
			cut := slices.Clone(chunk[:size])
			// The caller may know the true size, or believe the header.
			for _, told := range []int{size, len(chunk)} {
				_, err := decode(&r, inMemory(cut), told, 4096)
				if err == nil || !strings.Contains(err.Error(), "cut short") {
					t.Fatalf("%s cut to %d bytes, told %d: got error %v", name, size, told, err)
				}
			}
			if size >= headerBytes {
				putNumber(cut[atSize:], size)
				if _, err := decode(&r, inMemory(cut), size, 4096); err == nil {
					t.Fatalf("%s cut to %d bytes, with a header that agrees: no error", name, size)
				}
			}
		}
	}
}

// withStream gives a chunk whose only block is the stream.
func withStream(c Compressor, stream []byte, length int) []byte {
	const firstBlock = headerBytes + numberBytes
	chunk := make([]byte, headerBytes)
	chunk = binary.LittleEndian.AppendUint32(chunk, firstBlock)
	chunk = binary.LittleEndian.AppendUint32(chunk, uint32(len(stream)))
	chunk = append(chunk, stream...)
	h := header{compressor: c, typeSize: 1, length: length, blockSize: length, size: len(chunk)}
	h.put(chunk)
	return chunk
}

func TestRefusesStreamsOfTheWrongLength(t *testing.T) {
	const lengthBytes = 1 << 15
	const length = 1 + 9 + 255*lengthBytes // more than ReaderMemory
	zeros := make([]byte, length)
	// One zero, and a copy of it whose length takes many bytes.
	streams := map[Compressor][]byte{
		BloscLZ: slices.Concat([]byte{0, 0, 0xe0}, bytes.Repeat([]byte{255}, lengthBytes), []byte{0, 0}),
	}
	for _, c := range written {
		stream := make([]byte, length/100)
		compress := must.Get(Options{c, 5, NoShuffle, 1}.newCompressor())
		streams[c] = stream[:compress(stream, zeros)]
	}
	var r Reader
	for c, stream := range streams {
		sound := withStream(c, stream, length)
		must.OK(t, r.Reset(inMemory(sound), int64(len(sound))))
		must.Get(r.Read(zeros))
		for _, wrong := range []int{length - 1, length + 1} {
			chunk := withStream(c, stream, wrong)
			if _, err := decode(&r, inMemory(chunk), len(chunk), 1); err == nil {
				t.Errorf("%v: no error for %d bytes given as %d", c, length, wrong)
			}
		}
		checkRefused(t, withStream(c, stream, 100_000), "not 100000 bytes compressed with "+c.String())
	}
}

func TestRefusesBadBloscLZ(t *testing.T) {
	for name, stream := range map[string][]byte{
		"a literal cut short":      {5, 'a'},
		"a length cut short":       {0, 'a', 0xe0, 255},
		"a copy with no distance":  {0, 'a', 0x20},
		"a far distance cut short": {0, 'a', 0x3f, 255, 0},
		"a copy from before":       {0, 'a', 0xe0, 90, 1},
		"a literal past the end":   {0, 'a', 0xe0, 90, 0, 0, 'b'},
	} {
		t.Run(name, func(t *testing.T) { checkRefused(t, withStream(BloscLZ, stream, 100), "compressed with blosclz") })
	}
}

// A frame of zstd need not give its length, so that only decoding it shows that it is too long.
func TestRefusesLongZstdFramesWithoutALength(t *testing.T) {
	start := []byte{0x28, 0xb5, 0x2f, 0xfd, 0, 0x88}    // asks for a window of 128 MiB
	run, last := []byte{2, 0, 0x10, 0}, []byte{1, 0, 0} // 128 KiB of zeros, and an empty block
	stream := slices.Concat(start, bytes.Repeat(run, 1000), last)
	checkRefused(t, withStream(Zstd, stream, 200_000), "not 200000 bytes")
}

// failingSource fails once a read reaches its last byte.
type failingSource []byte

func (f failingSource) ReadAt(p []byte, offset int64) (int, error) {
	if int(offset)+len(p) >= len(f) {
		return 0, os.ErrPermission
	}
	return copy(p, f[offset:]), nil
}

func TestKeepsTheErrorOfTheSource(t *testing.T) {
	for _, level := range []int{0, 5} {
		for _, length := range []int{1000, 1 << 20} {
			chunk := encode(Options{LZ4, level, ByteShuffle, 2}, image(length))
			var r Reader
			_, first := decode(&r, failingSource(chunk), len(chunk), 4096)
			_, again := r.Read(make([]byte, 1))
			if !errors.Is(first, os.ErrPermission) || again != first {
				t.Errorf("level %d, %d bytes: got %v, then %v", level, length, first, again)
			}
		}
	}
}

// checkAnyChunk checks that a chunk gives an error or all of its data, and the same whichever way it is read.
func checkAnyChunk(t *testing.T, r *Reader, chunk []byte) {
	if r.Reset(inMemory(chunk), int64(len(chunk))) != nil || r.Len() > 1<<20 {
		return
	}
	whole := make([]byte, r.Len())
	_, wholeErr := io.ReadFull(r, whole)
	pieces, err := decode(r, bytes.NewReader(chunk), len(chunk), 333)
	if (err == nil) != (wholeErr == nil) || err == nil && !bytes.Equal(pieces, whole) {
		t.Fatalf("read whole: %v; read in pieces: %v, with %d bytes of %d", wholeErr, err, len(pieces), len(whole))
	}
}

func TestChangedBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	chunks := samples()
	var r Reader
	for _, name := range slices.Sorted(maps.Keys(chunks)) {
		for range 40 {
			chunk := slices.Clone(chunks[name])
			// Half of the changes fall near the start, where a byte decides the most.
			reach := min(len(chunk), []int{40, len(chunk)}[random.IntN(2)])
			chunk[random.IntN(reach)] ^= 1 << random.IntN(8)
			checkAnyChunk(t, &r, chunk)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, chunk := range samples() {
		f.Add(chunk)
	}
	f.Fuzz(func(t *testing.T, chunk []byte) { checkAnyChunk(t, new(Reader), chunk) })
}

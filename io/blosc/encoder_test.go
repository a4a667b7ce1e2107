package blosc

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
)

// written lists the compressors that an Encoder takes.
var written = []Compressor{LZ4, Zlib, Zstd}

// mixture gives n bytes in stretches of noise, of runs, of few values, and of copies from earlier.
func mixture(random *rand.Rand, n int) []byte {
	data := seeded.Bytes(n)
	for start := 0; start < n; {
		stretch := data[start:min(n, start+1+random.IntN(1<<random.IntN(17)))]
		switch random.IntN(4) {
		case 0:
			clear(stretch)
		case 1:
			for i := range stretch {
				stretch[i] &= 1
			}
		case 2:
			copy(stretch, data[random.IntN(start+1):])
		}
		start += len(stretch)
	}
	return data
}

// write encodes data with a Writer, in pieces of the given length.
func write(t *testing.T, e *Encoder, data []byte, piece int) []byte {
	t.Helper()
	var chunk file
	w := e.NewWriter(&chunk, int64(len(data)))
	for p := range slices.Chunk(data, piece) {
		if n, err := w.Write(p); n != len(p) || err != nil {
			t.Fatalf("wrote %d bytes of %d: %v", n, len(p), err)
		}
	}
	if size, err := w.Close(); size != int64(len(chunk)) || err != nil {
		t.Fatalf("Close gives %d bytes for %d: %v", size, len(chunk), err)
	}
	return chunk
}

func checkRoundTrip(t *testing.T, e *Encoder, r *Reader, data []byte, piece int) {
	t.Helper()
	appended, found := bytes.CutPrefix(e.Append([]byte("before"), data), []byte("before"))
	if !found || len(appended) > headerBytes+len(data) {
		t.Fatalf("Append lost what came before, or gave %d bytes for %d", len(appended), len(data))
	}
	checkDecodes(t, r, appended, data, piece)

	streamed := write(t, e, data, piece)
	if bound := e.options.Bound(int64(len(data))); int64(len(streamed)) > bound {
		t.Fatalf("the Writer gave %d bytes, past the bound of %d", len(streamed), bound)
	}
	if appended[atFlags]&flagStored != 0 {
		checkDecodes(t, r, streamed, data, piece)
	} else if !bytes.Equal(streamed, appended) {
		t.Fatal("the Writer and Append give different bytes")
	}
}

func TestRoundTrips(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var r Reader
	for _, c := range written {
		for shuffle := range BitShuffle + 1 {
			for _, size := range []int{1, 2, 3, 4, 8, 16, 17, 255} {
				o := Options{c, random.IntN(10), shuffle, size}
				t.Run(fmt.Sprint(o), func(t *testing.T) {
					e := must.Get(NewEncoder(o))
					nearSplit := size*leastStreamBytes - 1 + random.IntN(3)
					lengths := []int{0, 1, random.IntN(300), nearSplit, random.IntN(20_000)}
					if c == LZ4 || size == 2 { // the others take long, and cut blocks in the same way
						lengths = append(lengths, o.header(MaxChunk).blockSize+random.IntN(1<<random.IntN(16)))
					}
					for _, length := range lengths {
						checkRoundTrip(t, e, &r, mixture(random, length), 1+random.IntN(2*length+1))
					}
				})
			}
		}
	}
}

func TestNoiseIsStored(t *testing.T) {
	data := seeded.Bytes(600_000)
	for _, c := range written {
		o := Options{c, 5, ByteShuffle, 4}
		e := must.Get(NewEncoder(o))
		checkRoundTrip(t, e, new(Reader), data, len(data))
		if chunk := e.Append(nil, data); !bytes.Equal(chunk[headerBytes:], data) {
			t.Errorf("%v: the data does not follow the header", c)
		}
	}
}

// The sizes are those that c-blosc 1.21 gives for the same data.
func TestImagesShrinkAsWithCBlosc(t *testing.T) {
	data := image(2 << 20)
	for c, theirs := range map[Compressor]int{LZ4: 1276746, Zlib: 1142632, Zstd: 1144392} {
		if size := len(encode(Options{c, 5, ByteShuffle, 2}, data)); size > theirs+theirs/20 {
			t.Errorf("%v: %d bytes, more than 5%% above %d", c, size, theirs)
		}
	}
}

func TestLZ4GivesTheBytesOfCBlosc(t *testing.T) {
	data := must.Get(os.ReadFile("testdata/data.bin"))[:4083]
	for _, size := range []int{3, 4, 8, 16, 17} {
		want := must.Get(os.ReadFile(fmt.Sprintf("testdata/lz4-byte-%d-4083.blosc", size)))
		if !bytes.Equal(encode(Options{LZ4, 5, ByteShuffle, size}, data), want) {
			t.Errorf("elements of %d bytes give another chunk", size)
		}
	}
}

// Workers take chunks in any order, and a file must not depend on that.
func TestEarlierChunksLeaveNoTrace(t *testing.T) {
	data := image(300_000)
	for _, c := range written {
		o := Options{c, 5, ByteShuffle, 2}
		e := must.Get(NewEncoder(o))
		e.Append(nil, data[1000:])
		if !bytes.Equal(e.Append(nil, data), encode(o, data)) {
			t.Errorf("%v: a used Encoder gives other bytes than a new one", c)
		}
	}
}

func TestRefusesBadOptions(t *testing.T) {
	for o, want := range map[Options]string{
		{BloscLZ, 5, NoShuffle, 1}: "with blosclz; use lz4",
		{snappy, 5, NoShuffle, 1}:  "with snappy",
		{LZ4, -1, NoShuffle, 1}:    "level is -1",
		{LZ4, 10, NoShuffle, 1}:    "level is 10",
		{LZ4, 5, 3, 1}:             "shuffle is 3",
		{LZ4, 5, NoShuffle, 0}:     "type size is 0",
		{LZ4, 5, NoShuffle, 256}:   "type size is 256",
	} {
		if _, err := NewEncoder(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got error %v, want %q", o, err, want)
		}
	}
}

func TestLongestChunkFitsItsNumbers(t *testing.T) {
	for _, c := range written {
		for size := 1; size <= 255; size++ {
			o := Options{c, 1, BitShuffle, size}
			if bound := o.Bound(MaxChunk); bound > math.MaxInt32 {
				t.Errorf("%v: a chunk can take %d bytes", o, bound)
			}
		}
	}
}

func TestWriterRefusesWrongLengths(t *testing.T) {
	e := must.Get(NewEncoder(Options{LZ4, 5, ByteShuffle, 2}))
	for length, want := range map[int64]string{999: "1 too many", 1001: "1 too few", -1: "cannot hold", MaxChunk + 1: "cannot hold"} {
		w := e.NewWriter(new(file), length)
		_, _ = w.Write(make([]byte, 1000)) // Close gives the error again
		if _, err := w.Close(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d bytes: got error %v, want %q", length, err, want)
		}
	}
}

func TestWriterClosesOnce(t *testing.T) {
	w := must.Get(NewEncoder(Options{LZ4, 5, ByteShuffle, 2})).NewWriter(new(file), 0)
	must.Get(w.Close())
	if _, err := w.Close(); err != errClosed {
		t.Errorf("got error %v", err)
	}
}

type failingFile struct{}

func (failingFile) WriteAt([]byte, int64) (int, error) { return 0, os.ErrPermission }

func TestWriterKeepsTheErrorOfTheFile(t *testing.T) {
	e := must.Get(NewEncoder(Options{LZ4, 5, ByteShuffle, 2}))
	for _, length := range []int{0, 1000} {
		w := e.NewWriter(failingFile{}, int64(length))
		_, _ = w.Write(make([]byte, length)) // Close gives the error again
		if _, err := w.Close(); !errors.Is(err, os.ErrPermission) {
			t.Errorf("%d bytes: got error %v", length, err)
		}
	}
}

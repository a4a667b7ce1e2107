package inflate

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
	"github.com/pierrec/lz4/v4"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
)

// repetitive gives literals of many lengths, and copies from near and less near that may overlap their output.
func repetitive(size int) []byte {
	random := rand.New(rand.NewPCG(5, 6))
	data := seeded.Bytes(size)
	for at := 70_000; at < size; {
		distance, length := 1+random.IntN(1<<random.IntN(17)), random.IntN(1<<random.IntN(11))
		for end := min(size, at+length); at < end; at++ {
			data[at] = data[at-distance]
		}
		at += random.IntN(1 << random.IntN(10))
	}
	return data
}

func TestBlocksInflateAsTheirLibrariesCompressedThem(t *testing.T) {
	want := repetitive(3*History + 17)
	var r BlockReader
	for _, step := range []int{1000, 1 << 20} {
		read := func() []byte {
			var got bytes.Buffer
			must.Get(io.CopyBuffer(struct{ io.Writer }{&got}, &r, make([]byte, step)))
			return got.Bytes()
		}
		must.OK(t, r.ResetSnappy(bytes.NewReader(s2.EncodeSnappy(nil, want))))
		r.Earlier = bytes.NewReader(want)
		if !bytes.Equal(read(), want) {
			t.Errorf("snappy differs in steps of %d", step)
		}
		block := make([]byte, lz4.CompressBlockBound(len(want)))
		r.ResetLZ4(bytes.NewReader(block[:must.Get(lz4.CompressBlock(want, block, nil))]))
		if !bytes.Equal(read(), want) {
			t.Errorf("LZ4 differs in steps of %d", step)
		}
	}
}

func TestAFarCopyNeedsTheEarlierOutput(t *testing.T) {
	start := repetitive(100_000)
	want := slices.Concat(start, make([]byte, 3*History), start)
	block := s2.EncodeSnappyBest(nil, want)
	var r BlockReader
	must.OK(t, r.ResetSnappy(bytes.NewReader(block)))
	if _, err := io.ReadAll(&r); err == nil || !strings.Contains(err.Error(), "past the limit of 1 MiB") {
		t.Errorf("got %v", err)
	}
	must.OK(t, r.ResetSnappy(bytes.NewReader(block)))
	r.Earlier = bytes.NewReader(want)
	if !bytes.Equal(must.Get(io.ReadAll(&r)), want) {
		t.Error("the bytes differ")
	}
}

func FuzzBlocks(f *testing.F) {
	f.Add(snappy.Encode(nil, []byte("one one one two two, and a longer literal of more than sixty bytes at the end of the block")))
	f.Add([]byte("\x1fa\x01\x00\x05\x50abcde"))
	f.Fuzz(func(t *testing.T, block []byte) {
		var r BlockReader
		want := make([]byte, 1<<16)
		r.ResetLZ4(bytes.NewReader(block))
		got, _ := io.ReadAll(io.LimitReader(&r, 1<<16))
		if n, err := lz4.UncompressBlock(block, want); err == nil && !bytes.Equal(got, want[:n]) {
			t.Errorf("LZ4 gives %q, want %q", got, want[:n])
		}
		if size, err := snappy.DecodedLen(block); err != nil || size > len(want) {
			return
		}
		must.OK(t, r.ResetSnappy(bytes.NewReader(block)))
		got, _ = io.ReadAll(io.LimitReader(&r, 1<<16))
		if want, err := snappy.DecodeStrict(nil, block); err == nil && !bytes.Equal(got, want) {
			t.Errorf("snappy gives %q, want %q", got, want)
		}
	})
}

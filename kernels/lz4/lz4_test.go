package lz4

import (
	"bytes"
	"testing"

	reference "github.com/pierrec/lz4/v4"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
	"github.com/tproc/tproc/kernels/tier"
)

// strategies lets tests use each way to find matches on inputs that would not be given it.
var strategies = []strategy{{4, 4, false}, {6, 1, false}, {8, 2, false}, {12, 2, false}, {12, 2, true}}

// checkBlock checks that a block decodes to src, and keeps the rules for its end, which not every decoder checks.
func checkBlock(t *testing.T, block, src []byte) {
	t.Helper()
	decoded := make([]byte, len(src))
	if n, err := reference.UncompressBlock(block, decoded); err != nil || !bytes.Equal(decoded[:n], src) {
		t.Fatalf("the block of %d bytes decodes to %d other bytes: %v", len(src), n, err)
	}
	readLength := func(length int) int {
		for more := length == tokenLimit; more; block = block[1:] {
			length += int(block[0])
			more = block[0] == 255
		}
		return length
	}
	for left := len(src); ; {
		token := int(block[0])
		block = block[1:]
		literals := readLength(token >> 4)
		if literals == len(block) {
			return
		}
		block = block[literals+2:]
		left -= literals
		length := minMatch + readLength(token&15)
		if left < 12 || left-length < lastLiterals {
			t.Fatalf("a match of %d bytes starts %d before the end of %d", length, left, len(src))
		}
		left -= length
	}
}

// checkTiers checks that every tier gives the same good block if it fits, and 0 if not.
func checkTiers(t *testing.T, src []byte, compress func(t tier.Tier, dst []byte) int) {
	t.Helper()
	want := make([]byte, 2*len(src)+100)
	want = want[:compress(tier.Generic, want)]
	checkBlock(t, want, src)
	for _, tier := range tier.Available() {
		for _, room := range []int{0, len(want) / 2, len(want) - 1, len(want), len(src), cap(want)} {
			const guardBytes = 64
			dst := bytes.Repeat([]byte{0xa5}, room+guardBytes)
			got := dst[:compress(tier, dst[:room])]
			if room < len(want) && len(got) > 0 || room >= len(want) && !bytes.Equal(got, want) {
				t.Fatalf("%v: wrong block of %d bytes for %d, in a room of %d; want %d", tier, len(got), len(src), room, len(want))
			}
			if bytes.Count(dst[room:], []byte{0xa5}) != guardBytes {
				t.Fatalf("%v: wrote past a room of %d for %d bytes", tier, room, len(src))
			}
		}
	}
}

func checkInput(t *testing.T, c *Compressor, src []byte) {
	t.Helper()
	checkTiers(t, src, func(t tier.Tier, dst []byte) int { return c.compress(t, dst, src) })
	if len(src) < runMargin {
		return
	}
	for _, how := range strategies {
		checkTiers(t, src, func(t tier.Tier, dst []byte) int { return c.writeBlock(t, dst, src, how) })
	}
}

func TestRoundTrips(t *testing.T) {
	c := &Compressor{AllowRuns: true}
	random := newRandom()
	for _, kind := range kinds {
		t.Run(kind.name, func(t *testing.T) {
			data := kind.generate(planeBytes)
			for length := range 300 {
				checkInput(t, c, data[random.IntN(planeBytes/2):][:length])
			}
			for _, length := range []int{batchBytes + random.IntN(200), 1<<16 + random.IntN(200), planeBytes} {
				checkInput(t, c, data[:length])
			}
		})
	}
}

// A length gets another extra byte every 255, and the assembly writes those 32 at a time.
func TestLengthsNearTheirLimits(t *testing.T) {
	var c Compressor
	for _, limit := range []int{tokenLimit, 32, tokenLimit + 255, tokenLimit + 32*255} {
		for length := limit - 6; length <= limit+6; length++ {
			noise, run := seeded.Bytes(length), make([]byte, length)
			checkInput(t, &c, bytes.Join([][]byte{noise, run, noise, make([]byte, 300)}, nil))
		}
	}
}

func TestRepeatsNearTheLongestOffset(t *testing.T) {
	var c Compressor
	for offset := 1<<16 - 1; offset <= 1<<16+1; offset++ {
		src := make([]byte, offset+1000)
		copy(src, seeded.Bytes(200))
		copy(src[offset:], src[:200])
		checkInput(t, &c, src)
	}
}

func TestShrinksAsWithCBlosc(t *testing.T) {
	theirs := reference.CompressorCCompat{Acceleration: 5} // c-blosc's level 5
	dst := make([]byte, 2*planeBytes)
	for _, kind := range kinds {
		for _, length := range []int{ShortInput, planeBytes} {
			src := kind.generate(length)
			want := must.Get(theirs.CompressBlock(src, dst))
			for allowRuns, slack := range map[bool]int{false: length / 200, true: length / 50} {
				c := Compressor{AllowRuns: allowRuns}
				if got := c.Compress(dst, src); got > want+max(want/10, slack) {
					t.Errorf("%s, AllowRuns %v: %d bytes for %d, where c-blosc gives %d", kind.name, allowRuns, got, length, want)
				}
			}
		}
	}
}

func TestRunsAloneAreUsedOnlyWhereTheySuit(t *testing.T) {
	c := Compressor{AllowRuns: true}
	for _, kind := range kinds {
		how := c.chooseStrategy(tier.Active(), kind.generate(planeBytes))
		if how.onlyRuns != (kind.name == "clean image") {
			t.Errorf("%s: got %+v", kind.name, how)
		}
	}
}

func TestAllocatesNothing(t *testing.T) {
	c := &Compressor{AllowRuns: true}
	dst := make([]byte, planeBytes)
	for _, kind := range kinds {
		src := kind.generate(planeBytes)
		if count := testing.AllocsPerRun(1, func() { c.Compress(dst, src) }); count != 0 {
			t.Errorf("%s: %v allocations", kind.name, count)
		}
	}
}

func FuzzCompress(f *testing.F) {
	for _, kind := range kinds {
		f.Add(kind.generate(500))
	}
	f.Fuzz(func(t *testing.T, src []byte) {
		checkInput(t, &Compressor{AllowRuns: true}, src)
	})
}

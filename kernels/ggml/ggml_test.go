package ggml

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tproc/tproc/kernels/tier"
	"github.com/tproc/tproc/tensor"
)

var recorded = flag.String("recorded", "testdata", "a folder written by testdata/make.py")

func readRecorded(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(*recorded, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func recordedValues(t testing.TB) []float32 {
	t.Helper()
	data := readRecorded(t, "values.f32")
	values := make([]float32, len(data)/4)
	if _, err := binary.Decode(data, binary.LittleEndian, values); err != nil {
		t.Fatal(err)
	}
	return values
}

func normalValues(count int) []float32 {
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(random.NormFloat64() * 0.02)
	}
	return values
}

func (c Codec) bytesFor(values int) int { return values / c.Type.BlockValues() * c.Type.Size() }

func everyCodec(t *testing.T, test func(*testing.T, Codec)) {
	t.Helper()
	for _, level := range tier.Available() {
		for element, codec := range codecs(level) {
			t.Run(fmt.Sprintf("%v/%v", element, level), func(t *testing.T) { test(t, codec) })
		}
	}
}

func everyEncoder(t *testing.T, test func(*testing.T, Codec)) {
	t.Helper()
	everyCodec(t, func(t *testing.T, codec Codec) {
		if codec.Encode != nil {
			test(t, codec)
		}
	})
}

func TestEncodeEqualsLlamaCpp(t *testing.T) {
	values := recordedValues(t)
	everyEncoder(t, func(t *testing.T, codec Codec) {
		want := readRecorded(t, codec.Type.String()+".blocks")
		got := make([]byte, len(want))
		if bad := codec.Encode(got, values); bad != -1 {
			t.Fatalf("refused value %d", bad)
		}
		for at, size := 0, codec.Type.Size(); at < len(want); at += size {
			if !bytes.Equal(got[at:at+size], want[at:at+size]) {
				t.Fatalf("block %d:\n got %x\nwant %x", at/size, got[at:at+size], want[at:at+size])
			}
		}
	})
}

func TestDecodeEqualsLlamaCpp(t *testing.T) {
	count := len(recordedValues(t))
	everyCodec(t, func(t *testing.T, codec Codec) {
		values := make([]float32, count)
		codec.Decode(values, readRecorded(t, codec.Type.String()+".blocks"))
		sum := sha256.New()
		if err := binary.Write(sum, binary.LittleEndian, values); err != nil {
			t.Fatal(err)
		}
		want := bytes.TrimSpace(readRecorded(t, codec.Type.String()+".decoded.sha256"))
		if got := fmt.Sprintf("%x", sum.Sum(nil)); got != string(want) {
			t.Fatalf("the values' digest is %s, not %s", got, want)
		}
	})
}

// blockCounts are on and next to the number of lanes of every tier.
var blockCounts = []int{0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33}

func TestEncodeAnyLengthAndAlignment(t *testing.T) {
	values := append(normalValues(1+9*256), recordedValues(t)...)
	everyEncoder(t, func(t *testing.T, codec Codec) {
		for _, blocks := range blockCounts {
			x := values[1:][:blocks*codec.Type.BlockValues()]
			want := bytes.Repeat([]byte{0xa5}, 1+codec.bytesFor(len(x))+64)
			got := slices.Clone(want)
			plainCodec(codec.Type).Encode(want[1:], x)
			if bad := codec.Encode(got[1:], x); bad != -1 || !bytes.Equal(got, want) {
				t.Fatalf("%d blocks: bad is %d; the bytes and their guards are equal: %v", blocks, bad, bytes.Equal(got, want))
			}
		}
	})
}

func TestDecodeAnyBytes(t *testing.T) {
	same := func(a, b float32) bool {
		return math.Float32bits(a) == math.Float32bits(b) || math.IsNaN(float64(a)) && math.IsNaN(float64(b))
	}
	everyCodec(t, func(t *testing.T, codec Codec) {
		random := rand.NewChaCha8([32]byte{})
		for _, blocks := range blockCounts {
			count := blocks * codec.Type.BlockValues()
			src := make([]byte, 1+codec.bytesFor(count))[1:]
			_, _ = random.Read(src)
			want := slices.Repeat([]float32{-7}, 1+count+16)
			got := slices.Clone(want)
			plainCodec(codec.Type).Decode(want[1:][:count], src)
			codec.Decode(got[1:][:count], src)
			if !slices.EqualFunc(got, want, same) {
				t.Fatalf("%d blocks: the values or their guards differ from plain Go's", blocks)
			}
		}
	})
}

func TestEncodeRefuses(t *testing.T) {
	inf := float32(math.Inf(1))
	everyEncoder(t, func(t *testing.T, codec Codec) {
		for _, blocks := range []int{2, 19} {
			x := normalValues(blocks * codec.Type.BlockValues())
			dst := make([]byte, codec.bytesFor(len(x)))
			// 1e9 is below magnitudeLimit, but overflows the float16 scale of every type.
			for _, v := range []float32{inf, -inf, inf - inf, 1e9, -1e9, 1e20, math.MaxFloat32} {
				for _, at := range []int{0, 37, len(x) / 2, len(x) - 1} {
					spoilt := slices.Clone(x)
					spoilt[at], spoilt[len(x)-1] = v, v
					if bad := codec.Encode(dst, spoilt); bad != at {
						t.Fatalf("%v at %d of %d: bad is %d", v, at, len(x), bad)
					}
				}
			}
		}
	})
}

func TestNothingIsAllocated(t *testing.T) {
	everyCodec(t, func(t *testing.T, codec Codec) {
		x := normalValues(codec.Type.BlockValues())
		blocks := make([]byte, codec.Type.Size())
		if allocations := testing.AllocsPerRun(20, func() {
			if codec.Encode != nil {
				codec.Encode(blocks, x)
			}
			codec.Decode(x, blocks)
		}); allocations != 0 {
			t.Fatalf("%v allocations a call", allocations)
		}
	})
}

func TestLookup(t *testing.T) {
	if codec, ok := Lookup(tensor.Blocks("q4_k", 256, 144)); !ok || codec.Type != Q4K {
		t.Errorf("q4_k gives %v, %v", codec.Type, ok)
	}
	if _, ok := Lookup(tensor.Blocks("iq4_nl", 32, 18)); ok {
		t.Error("iq4_nl has a codec")
	}
}

// Benchmark counts the bytes of the float32 side.
func Benchmark(b *testing.B) {
	x := normalValues(1 << 16)
	decoded := make([]float32, len(x))
	run := func(name string, work func()) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(4 * int64(len(x)))
			for b.Loop() {
				work()
			}
		})
	}
	run("copy", func() { copy(decoded, x) })
	for _, element := range blockTypes() {
		blocks := bytes.Repeat([]byte{0x2c}, plainCodec(element).bytesFor(len(x)))
		for _, level := range tier.Available() {
			codec := codecs(level)[element]
			if codec.Encode != nil {
				run(fmt.Sprintf("encode/%v/%v", element, level), func() { codec.Encode(blocks, x) })
			}
			run(fmt.Sprintf("decode/%v/%v", element, level), func() { codec.Decode(decoded, blocks) })
		}
	}
}

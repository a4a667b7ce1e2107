package blosc

import (
	"bytes"
	"io"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
)

// allocated takes the least of a few runs, because the count includes what the runtime allocates meanwhile.
func allocated(run func()) int64 {
	once := func() int64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		run()
		runtime.ReadMemStats(&after)
		return int64(after.TotalAlloc - before.TotalAlloc)
	}
	return min(once(), once(), once())
}

// held gives the memory that the result of build keeps alive.
func held(build func() any) int64 {
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := live()
	result := build()
	after := live()
	runtime.KeepAlive(result)
	runtime.KeepAlive(build) // freeing its data would hide as much
	return after - before
}

// demanding gives a largest block of noise, which makes the longest streams, and one with many short matches.
func demanding() []byte {
	data := seeded.Bytes(2 * usualBlock)
	for i := range usualBlock {
		data[usualBlock+i] &= 3
	}
	return data
}

type discard struct{}

func (discard) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }

func TestEncoderHoldsWhatItSays(t *testing.T) {
	data := demanding()
	for _, c := range written {
		for _, o := range []Options{{c, 1, ByteShuffle, 2}, {c, 5, ByteShuffle, 2}, {c, 5, ByteShuffle, 17}, {c, 7, ByteShuffle, 17}} {
			got := held(func() any {
				e := must.Get(NewEncoder(o))
				w := e.NewWriter(discard{}, MaxChunk)
				must.Get(w.Write(data))
				return e
			})
			if says := o.EncoderMemory(); got > says || got < says/3 {
				t.Errorf("%v: it holds %d bytes and says %d", o, got, says)
			}
		}
	}
}

func TestReaderHoldsWhatItSays(t *testing.T) {
	data := demanding()
	chunks := [][]byte{
		withBlocks(Options{LZ4, 5, ByteShuffle, 2}, data, 2*usualBlock), // its buffers must go at the next Reset
		withBlocks(Options{LZ4, 5, ByteShuffle, 2}, data, 256),
	}
	for _, c := range written {
		chunks = append(chunks, encode(Options{c, 5, ByteShuffle, 32}, data))
	}
	got := held(func() any {
		r := new(Reader)
		for _, chunk := range chunks {
			must.Get(decode(r, bytes.NewReader(chunk), len(chunk), 4096))
		}
		return r
	})
	if got > ReaderMemory || got < ReaderMemory/2 {
		t.Errorf("it holds %d bytes and says %d", got, ReaderMemory)
	}
}

func TestLaterChunksAllocateNothing(t *testing.T) {
	if build, ok := debug.ReadBuildInfo(); ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools drop what they hold")
	}
	data := mixture(rand.New(rand.NewPCG(1, 2)), 300_000)
	decoded := make([]byte, len(data))
	for _, c := range written {
		for _, o := range []Options{{c, 0, NoShuffle, 1}, {c, 5, ByteShuffle, 2}, {c, 5, BitShuffle, 3}} {
			e := must.Get(NewEncoder(o))
			chunk := e.Append(nil, data)
			source := bytes.NewReader(chunk)
			var r Reader
			for name, run := range map[string]func(){
				"Append": func() { e.Append(chunk[:0], data) },
				"Writer": func() {
					w := e.NewWriter(discard{}, int64(len(data)))
					must.Get(w.Write(data))
					must.Get(w.Close())
				},
				"Reader": func() {
					must.OK(t, r.Reset(source, source.Size()))
					must.Get(io.ReadFull(&r, decoded[:1000]))
					must.Get(io.ReadFull(&r, decoded[1000:]))
				},
			} {
				if n := testing.AllocsPerRun(3, run); n != 0 {
					t.Errorf("%v: %s allocates %v times", o, name, n)
				}
			}
		}
	}
}

package store

import (
	"bytes"
	"io"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
)

// cutFrames is some bytes cut into frames, of which every third needs no decoder.
type cutFrames [][]byte

func (c cutFrames) Len() int { return len(c) }

func (c cutFrames) Frame(i int) (Codec, int64) {
	if i%3 == 0 {
		return nil, int64(len(c[i]))
	}
	return bufferSize(8 << 10), int64(len(c[i]))
}

func (c cutFrames) Open(i int, decoder Decoder) (io.Reader, error) {
	if decoder == nil {
		return bytes.NewReader(c[i]), nil
	}
	return decoder, decoder.Reset(bytes.NewReader(c[i]))
}

func TestAFrameFileReadsAnyRangeFromManyGoroutines(t *testing.T) {
	want := seeded.Bytes(300_000)
	random := rand.New(rand.NewPCG(1, 2))
	var frames cutFrames
	for rest := want; len(rest) > 0; {
		length := min(len(rest), 1+random.IntN(7000))
		frames, rest = append(frames, rest[:length]), rest[length:]
	}
	for _, poolBytes := range []int64{8 << 10, 100 << 10, 10 << 20} {
		pool := NewPool(poolBytes)
		file := NewFrameFile(frames, pool, NewScratchSpace(t.TempDir(), 1<<20))
		var readers sync.WaitGroup
		for seed := range uint64(4) {
			readers.Go(func() {
				random := rand.New(rand.NewPCG(seed/2, 3)) // two readers want the same frames at once
				for range 300 {
					offset, got := random.IntN(len(want)), make([]byte, random.IntN(20_000))
					n, err := file.ReadAt(got, int64(offset))
					if !bytes.Equal(got[:n], want[offset:min(len(want), offset+len(got))]) || (err == io.EOF) != (n < len(got)) {
						t.Errorf("%d bytes at %d: got %d that differ, or the error %v", len(got), offset, n, err)
						return
					}
				}
			})
		}
		readers.Wait()
		must.OK(t, file.Close())
		if held := pool.Counts().InUse; held != 0 {
			t.Errorf("%d bytes of the pool are still held", held)
		}
	}
}

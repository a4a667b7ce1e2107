package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
)

// newWriteBuffers has memory for count buffers. If that is more than two, some of it goes to leftovers.
func newWriteBuffers(t *testing.T, count int64) *WriteBuffers {
	pool := &WriteBuffers{}
	pool.SetSize(count * writeBufferBytes)
	t.Cleanup(pool.Close)
	return pool
}

// recorder is a file in memory that counts the bytes that do not arrive in aligned writes.
type recorder struct {
	mu        sync.Mutex
	data      []byte
	buffered  int
	partPages int // writes that start or end inside a page
}

func (r *recorder) write(p []byte, offset int64, aligned bool) error {
	wholePages := (offset|int64(len(p)))%Alignment == 0
	if aligned && !wholePages {
		return fmt.Errorf("%d bytes at %d are not aligned", len(p), offset)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	copy(r.data[offset:], p)
	if !wholePages {
		r.partPages++
	}
	if !aligned {
		r.buffered += len(p)
	}
	return nil
}

func TestOnlyTheEndOfAFileGoesThroughThePageCache(t *testing.T) {
	const header, tail = 131, 77
	want := seeded.Bytes(5*writeBufferBytes + 4*MinDirectWrite + tail)
	file := &recorder{data: make([]byte, len(want))}
	behind := newWriteBehind(newWriteBuffers(t, 2), int64(len(want)), file.write)
	offset := int64(must.Get(behind.WriteAt(want[:header], 0)))
	for piece := range slices.Chunk(want[header:], 100_003) {
		offset += int64(must.Get(behind.WriteAt(piece, offset)))
	}
	must.OK(t, behind.flush())
	if !bytes.Equal(file.data, want) || file.buffered != tail {
		t.Errorf("%d bytes were buffered, or the content differs", file.buffered)
	}
}

func TestTheEndsOfScatteredRunsWaitForTheirNeighbours(t *testing.T) {
	const rows, runs, runBytes = 9, 5, 300_007
	want := seeded.Bytes(rows * runs * runBytes)
	file := &recorder{data: make([]byte, len(want))}
	behind := newWriteBehind(newWriteBuffers(t, 3), int64(len(want)), file.write)
	for run := range int64(runs) {
		for row := range int64(rows) {
			offset := (row*runs + run) * runBytes
			must.Get(behind.WriteAt(want[offset:][:runBytes], offset))
		}
	}
	must.OK(t, behind.flush())
	if !bytes.Equal(file.data, want) || file.partPages > 1 {
		t.Errorf("%d writes were of parts of pages, or the content differs", file.partPages)
	}
}

func TestWritesInAnyOrderReachTheirFiles(t *testing.T) {
	want := seeded.Bytes(4*writeBufferBytes + 1234)
	for seed := range uint64(12) {
		r := rand.New(rand.NewPCG(seed, 2))
		pool := newWriteBuffers(t, 2+r.Int64N(6))
		var pieces []filledRange
		longest := []int64{3000, 300_000, 5 << 20}[seed%3]
		for start := int64(0); start < int64(len(want)); start = pieces[len(pieces)-1].end {
			pieces = append(pieces, filledRange{start, min(start+1+r.Int64N(longest), int64(len(want)))})
		}
		r.Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })

		var files sync.WaitGroup
		for _, size := range []int64{int64(len(want)), -1} {
			files.Go(func() {
				file := &recorder{data: make([]byte, len(want))}
				behind := newWriteBehind(pool, size, file.write)
				must.Get(behind.WriteAt(make([]byte, 3*writeBufferBytes/2), 5)) // the later writes must replace this
				var writers sync.WaitGroup
				for share := range slices.Chunk(pieces, len(pieces)/5+1) {
					writers.Go(func() {
						for _, piece := range share {
							must.Get(behind.WriteAt(want[piece.start:piece.end], piece.start))
						}
					})
				}
				writers.Wait()
				if err := behind.flush(); err != nil || !bytes.Equal(file.data, want) {
					t.Errorf("seed %d: the content differs, or %v", seed, err)
				}
			})
		}
		files.Wait()
	}
}

func TestAFailedOrDiscardedFileGivesItsBuffersBack(t *testing.T) {
	broken := errors.New("bad sector")
	pool := newWriteBuffers(t, 2)
	failing := newWriteBehind(pool, -1, func([]byte, int64, bool) error { return broken })
	if _, err := failing.WriteAt(make([]byte, 4*writeBufferBytes), 0); !errors.Is(err, broken) {
		t.Errorf("a later write gives %v", err)
	}
	if err := failing.flush(); !errors.Is(err, broken) {
		t.Errorf("the flush gives %v", err)
	}
	file := &recorder{data: make([]byte, 1)}
	unwanted := newWriteBehind(pool, -1, file.write)
	must.Get(unwanted.WriteAt([]byte{1}, 0))
	unwanted.discard()
	if len(pool.free) != 2 || len(pool.filling) > 0 || file.buffered > 0 {
		t.Errorf("%d buffers are free, and %d bytes were written", len(pool.free), file.buffered)
	}
}

func TestShortWritesAreJoinedOnRequest(t *testing.T) {
	dir, want := t.TempDir(), seeded.Bytes(MinDirectFile)
	var writes atomic.Int64
	l := NewLocal(LocalOptions{Buffers: newWriteBuffers(t, 2), Fault: func(op, _ string) error {
		if op == "write" {
			writes.Add(1)
		}
		return nil
	}})
	out := must.Get(l.Create(t.Context(), filepath.Join(dir, "x"), int64(len(want))))
	out.(Joiner).JoinWrites()
	for piece := range slices.Chunk(want, 10_007) {
		must.Get(out.Write(piece))
	}
	must.OK(t, errors.Join(commitAndWait(l, Step{Publish: out}), l.Close()))
	if !bytes.Equal(must.Get(os.ReadFile(filepath.Join(dir, "x"))), want) || writes.Load() != MinDirectFile/writeBufferBytes {
		t.Errorf("there were %d writes, or the content differs", writes.Load())
	}
}

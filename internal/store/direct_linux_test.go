package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/offheap"
	"github.com/tproc/tproc/internal/seeded"
)

// directFolder skips the test where temporary files are on a file system that gets no direct I/O.
func directFolder(t *testing.T) string {
	dir := t.TempDir()
	file := must.Get(os.Open(dir))
	defer func() { must.OK(t, file.Close()) }()
	if diskOf(file) == 0 {
		t.Skip("no direct I/O in", dir)
	}
	return dir
}

func cachedBytes(t *testing.T, path string) (cached int) {
	file := must.Get(os.Open(path))
	defer func() { must.OK(t, file.Close()) }()
	var stat unix.Cachestat_t
	if err := unix.Cachestat(uint(file.Fd()), &unix.CachestatRange{}, &stat, 0); err != nil {
		t.Skip("the kernel does not say what is cached:", err)
	}
	return int(stat.Cache) * os.Getpagesize()
}

func alignedBuffer(t *testing.T, size int) []byte {
	memory, release, err := offheap.Reserve(AlignUp(int64(size)))
	must.OK(t, err)
	t.Cleanup(release)
	return memory
}

func TestLargeFilesBypassThePageCache(t *testing.T) {
	path := filepath.Join(directFolder(t), "x")
	want := seeded.Bytes(MinDirectFile + 1001)
	l := NewLocal(LocalOptions{Sync: true, Buffers: newWriteBuffers(t, 3)})
	must.OK(t, commitAndWait(l, Step{Publish: must.Get(stage(l, path, string(want)))}))
	in := must.Get(l.Open(t.Context(), path))
	got := alignedBuffer(t, len(want))
	must.OK(t, in.(DirectReader).ReadDirect(got, 0, len(want)))
	must.OK(t, errors.Join(in.Close(), l.Close()))
	if !bytes.Equal(got[:len(want)], want) {
		t.Error("the content differs")
	}
	if cached := cachedBytes(t, path); cached > int(Alignment) {
		t.Errorf("%d bytes are in the page cache", cached)
	}
}

func TestWhatDirectIORefusesGoesThroughThePageCache(t *testing.T) {
	path := filepath.Join(directFolder(t), "x")
	want := seeded.Bytes(MinDirectFile)
	l := NewLocal(LocalOptions{Sync: true, Buffers: newWriteBuffers(t, 3)})
	out := must.Get(l.Create(t.Context(), path, int64(len(want)))).(*fileOutput)
	// The kernel refuses these offsets as it would any request on a file system that wants more alignment.
	must.OK(t, out.write(make([]byte, Alignment), 1, true))
	must.Get(out.WriteAt(want, 0))
	must.OK(t, commitAndWait(l, Step{Publish: out}))
	in := must.Get(l.Open(t.Context(), path))
	got := alignedBuffer(t, len(want))
	must.OK(t, in.(DirectReader).ReadDirect(got, 1, len(want)-1))
	must.OK(t, errors.Join(in.Close(), l.Close()))
	if !bytes.Equal(got[:len(want)-1], want[1:]) {
		t.Error("the content differs")
	}
}

func TestADirectReadOfAShrunkenFileFails(t *testing.T) {
	path := filepath.Join(directFolder(t), "x")
	must.OK(t, os.WriteFile(path, make([]byte, MinDirectFile), 0o600))
	l := NewLocal(LocalOptions{})
	in := must.Get(l.Open(t.Context(), path))
	must.OK(t, os.Truncate(path, MinDirectFile/2))
	if err := in.(DirectReader).ReadDirect(alignedBuffer(t, MinDirectFile), 0, MinDirectFile); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
	must.OK(t, errors.Join(in.Close(), l.Close()))
}

func TestDiskScratchGivesBackWhatWasWritten(t *testing.T) {
	want := seeded.Bytes(2*writeBufferBytes + 1001)
	for _, buffers := range []int64{0, 2} {
		dir := t.TempDir()
		space := NewScratchSpace(dir, 0)
		space.Buffers = newWriteBuffers(t, buffers)
		file := must.Get(space.NewDiskScratch())
		must.OK(t, file.Reserve(int64(len(want))))
		must.Get(file.WriteAt(want[5000:], 5000))
		must.Get(file.WriteAt(want[:5000], 0))
		must.OK(t, file.Flush())
		got := alignedBuffer(t, len(want))
		must.OK(t, file.ReadDirect(got, 0, len(want)))
		if !bytes.Equal(got[:len(want)], want) {
			t.Errorf("with %d buffers the content differs", buffers)
		}
		expectFiles(t, dir, files{})
		must.OK(t, file.Close())
	}
}

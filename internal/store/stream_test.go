package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/seeded"
)

type countedSource struct {
	io.Reader
	opens, closes int
}

func (c *countedSource) open() (io.ReadCloser, error) { c.opens++; return c, nil }
func (c *countedSource) Close() error                 { c.closes++; return nil }

func streamOf(t *testing.T, r io.Reader, size int64) (*Stream, *countedSource) {
	source := &countedSource{Reader: r}
	stream := NewStream(source.open, size, NewScratchSpace(t.TempDir(), 16<<10))
	t.Cleanup(func() { must.OK(t, stream.Close()) })
	return stream, source
}

func TestStreamInOrderSpillsNothing(t *testing.T) {
	data := seeded.Bytes(3000)
	stream, source := streamOf(t, iotest.HalfReader(bytes.NewReader(data)), 3000)
	if must.Get(stream.Size()) != 3000 || source.opens != 0 {
		t.Error("opened before the first read")
	}
	got := make([]byte, 3000)
	for at := 0; at < len(got); at += 1000 {
		must.Get(stream.ReadOnceAt(got[at:at+1000], int64(at)))
	}
	if !bytes.Equal(got, data) || stream.spill != nil || source.opens != 1 || source.closes != 1 {
		t.Errorf("spilled %d bytes; source %d opens, %d closes", stream.spilled, source.opens, source.closes)
	}
	if _, err := stream.ReadAt(got[:1], 5); err == nil || err == io.EOF {
		t.Errorf("reading bytes that went by: %v", err)
	}
}

func TestStreamInAnyOrder(t *testing.T) {
	const piece, pieces = 7001, 100
	data := seeded.Bytes(piece * pieces)
	for _, size := range []int64{-1, piece * pieces} {
		stream, _ := streamOf(t, iotest.DataErrReader(bytes.NewReader(data)), size)
		got := make([]byte, len(data))
		must.Get(stream.ReadAt(got[:128], 0))
		var readers sync.WaitGroup
		for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(pieces) {
			readers.Go(func() { must.Get(stream.ReadOnceAt(got[i*piece:][:piece], int64(i*piece))) })
		}
		readers.Wait()
		if _, err := stream.ReadAt(got[:1], piece*pieces); err != io.EOF || !bytes.Equal(got, data) ||
			must.Get(stream.Size()) != piece*pieces {
			t.Errorf("size %d: wrong content, or %v at the end", size, err)
		}

		stream, _ = streamOf(t, bytes.NewReader(data[:1000]), min(size, 1000))
		must.OK(t, iotest.TestReader(io.NewSectionReader(stream, 0, must.Get(stream.Size())), data[:1000]))
	}
}

func TestStreamReportsABadSource(t *testing.T) {
	for want, source := range map[string]io.Reader{
		"cut short after 2 of 4 bytes": strings.NewReader("12"),
		"longer than the 4 bytes":      strings.NewReader("12345"),
		"bad checksum":                 io.MultiReader(strings.NewReader("1234"), iotest.ErrReader(errors.New("bad checksum"))),
	} {
		stream, _ := streamOf(t, source, 4)
		for range 2 {
			if _, err := io.ReadFull(io.NewSectionReader(stream, 0, 4), make([]byte, 4)); err == nil ||
				!strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestScratchFilesStayApart(t *testing.T) {
	dir := t.TempDir()
	space := NewScratchSpace(filepath.Join(dir, "not", "yet"), 64<<10)
	data := seeded.Bytes(300 << 10)
	offsets := []int64{0, 4095, 1<<30 - 1000, 1 << 40}
	var open []Scratch
	for round := range 3 {
		for i, offset := range offsets {
			open = append(open, space.NewScratch())
			must.Get(open[len(open)-1].WriteAt(data[round+i:], offset))
		}
		for i, scratch := range open[len(open)-len(offsets):] {
			got := make([]byte, len(data)-round-i)
			must.Get(scratch.ReadAt(got, offsets[i]))
			if !bytes.Equal(got, data[round+i:]) {
				t.Errorf("round %d: wrong bytes at %d", round, offsets[i])
			}
			if i > 0 {
				must.OK(t, scratch.Close())
			}
		}
	}
	for _, scratch := range open {
		must.OK(t, scratch.Close())
	}
	if s := space; s.memory != 64<<10 || s.file != nil {
		t.Errorf("%d bytes came back, and file %v is open", s.memory, s.file)
	}
	expectFiles(t, dir, files{})
}

func TestRedirectedFileIsReadInPlace(t *testing.T) {
	file := must.Get(os.Open(filepath.Join(files{"x": "skip this"}.writeTo(t, t.TempDir()), "x")))
	must.Get(file.Seek(5, io.SeekStart))
	in := NewPipeInput(t.Context(), "-", file, nil)
	if got := must.Get(io.ReadAll(io.NewSectionReader(in, 0, must.Get(in.Size())))); string(got) != "this" || in.Piped() {
		t.Errorf("read %q", got)
	}
	must.OK(t, errors.Join(in.Verify(), in.Close(), file.Close()))
}

func TestBlockedPipesEndOnCancel(t *testing.T) {
	for _, pipe := range []func() (io.ReadCloser, io.WriteCloser){
		func() (io.ReadCloser, io.WriteCloser) { return io.Pipe() },
		func() (io.ReadCloser, io.WriteCloser) { r, w, _ := os.Pipe(); return r, w },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		silent, w := pipe()
		in := NewPipeInput(ctx, "-", silent, NewScratchSpace("", 1<<20))
		_, readErr := in.ReadAt(make([]byte, 1), 0)
		cancel()

		ctx, cancel = context.WithTimeout(t.Context(), 10*time.Millisecond)
		r, unread := pipe()
		_, writeErr := NewPipeOutput(ctx, unread).Write(make([]byte, 4*pipeChunk))
		cancel()
		if !errors.Is(readErr, context.DeadlineExceeded) || !errors.Is(writeErr, context.DeadlineExceeded) {
			t.Errorf("read: %v; write: %v", readErr, writeErr)
		}
		must.OK(t, errors.Join(in.Close(), w.Close(), silent.Close(), r.Close(), unread.Close()))
	}
}

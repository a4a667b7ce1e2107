package npz_test

import (
	"archive/zip"
	"context"
	"io"
	"testing"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/npz"
	"github.com/tproc/tproc/tensor"
)

// sparse is a file of zeros that holds only what is written to it. As a Filler it writes nothing.
type sparse struct {
	store.Input
	store.Output
	format.Filler
	written map[int64]byte
	size    int64
}

func (s *sparse) Fill(context.Context, []format.Target) error { return nil }
func (s *sparse) Seekable() bool                              { return true }
func (s *sparse) Size() (int64, error)                        { return s.size, nil }

func (s *sparse) WriteAt(p []byte, offset int64) (int, error) {
	for i, b := range p {
		s.written[offset+int64(i)] = b
	}
	s.size = max(s.size, offset+int64(len(p)))
	return len(p), nil
}

func (s *sparse) ReadAt(p []byte, offset int64) (n int, err error) {
	for ; n < len(p); n++ {
		if offset+int64(n) >= s.size {
			return n, io.EOF
		}
		p[n] = s.written[offset+int64(n)]
	}
	return n, nil
}

func TestZip64(t *testing.T) {
	for _, length := range []int64{1<<32 - 129, 1<<32 - 1<<27, 1 << 40} {
		file := &format.File{Tensors: []*format.Tensor{
			{Name: "large", Type: tensor.Uint8, Shape: tensor.Shape{length}},
			{Name: "next", Type: tensor.Uint8, Shape: tensor.Shape{1 << 28}},
			{Name: "last", Type: tensor.Uint8, Shape: tensor.Shape{3}},
		}}
		layout, err := npz.Format.Plan(file, format.WriteOptions{})
		if err != nil {
			t.Fatal(err)
		}
		disk := &sparse{written: map[int64]byte{}}
		if err := layout.Write(t.Context(), disk, disk); err != nil || disk.size != layout.Size {
			t.Fatalf("wrote %d of %d bytes: %v", disk.size, layout.Size, err)
		}
		theirs, err := zip.NewReader(disk, disk.size)
		if err != nil {
			t.Fatal(err)
		}
		ours, err := npz.Format.Read(t.Context(), disk, format.ReadOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range file.Tensors {
			got, member := ours.Tensors[i], theirs.File[i]
			start, err := member.DataOffset()
			if err != nil || got.Data.Offset != start+128 || !got.Shape.Equal(want.Shape) ||
				int64(member.UncompressedSize64) != want.Bytes()+128 {
				t.Errorf("%q: we read %v at %d; archive/zip %d bytes at %d, %v", want.Name, got.Shape, got.Data.Offset,
					member.UncompressedSize64, start, err)
			}
		}
	}
}

package format_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

func TestPieces(t *testing.T) {
	x := &format.Tensor{Type: tensor.Int16, Shape: tensor.Shape{3}}
	var pieces format.Pieces
	pieces.Add([]byte("abc"))
	pieces.Pad(4)
	pieces.Pad(4)
	pieces.AddTensor(x)
	pieces.Add([]byte("!"))
	got := formattest.Write(t, pieces.Layout(), formattest.Filler{x: []byte("012345")})
	if want := "abc\x00012345!"; string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSegments(t *testing.T) {
	from, to := strings.NewReader("0123456789"), &store.Buffer{}
	var segments format.Segments
	for _, r := range [][2]int64{{7, 3}, {5, 0}, {0, 2}, {4, 1}} {
		segments.Add(format.Segment{From: from, To: to, Offset: r[0], Length: r[1]})
	}
	if err := iotest.TestReader(io.NewSectionReader(&segments, 0, segments.Size()), []byte("789014")); err != nil {
		t.Error(err)
	}
	if n, err := segments.WriteAt([]byte("bcdefg"), 1); n != 5 || !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("writing past the end gave %d, %v", n, err)
	}
	if want := "de\x00\x00f\x00\x00\x00bc"; string(to.Data) != want {
		t.Errorf("wrote %q, want %q", to.Data, want)
	}
}

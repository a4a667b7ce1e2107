package raw_test

import (
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/raw"
	"github.com/tproc/tproc/tensor"
)

const content = "0123456789ab"

func TestReadAndWrite(t *testing.T) {
	file, pipe := formattest.Bytes("x", []byte(content)), formattest.Pipe(t, "-", []byte(content))
	for _, c := range []struct {
		in          store.Input
		given, want tensor.Shape
		offset      int64
	}{
		{file, nil, tensor.Shape{6}, 0},
		{file, tensor.Shape{2, -1}, tensor.Shape{2, 2}, 4},
		{file, tensor.Shape{}, tensor.Shape{}, 10},
		{file, tensor.Shape{-1, 3}, tensor.Shape{0, 3}, 12},
		{pipe, tensor.Shape{3, 2}, tensor.Shape{3, 2}, 0},
	} {
		options := format.ReadOptions{Type: tensor.Int16, Shape: c.given, Offset: c.offset}
		got, data, err := formattest.TryRead(t, raw.Format, c.in, options)
		if err != nil {
			t.Fatalf("shape %v: %v", c.given, err)
		}
		written := formattest.Encode(t, raw.Format, got, data, format.WriteOptions{})
		if !got.Tensors[0].Shape.Equal(c.want) || string(written) != content[c.offset:] {
			t.Errorf("shape %v at %d gave %v %q", c.given, c.offset, got.Tensors[0].Shape, written)
		}
	}
}

func TestPipeLongerThanTheShape(t *testing.T) {
	pipe := store.NewPipeInput(t.Context(), "-", strings.NewReader(content), formattest.Options().Scratch)
	file, err := raw.Format.Read(t.Context(), pipe, format.ReadOptions{Type: tensor.Int16, Shape: tensor.Shape{5}})
	if err != nil {
		t.Fatal(err)
	}
	_, err = file.Tensors[0].Data.Source.(store.OnceReader).ReadOnceAt(make([]byte, 10), 0)
	formattest.WantError(t, err, "goes on after the 10 bytes")
}

func TestRefusals(t *testing.T) {
	for want, options := range map[string]format.ReadOptions{
		"give its dtype":           {},
		"needs 14 bytes":           {Type: tensor.Int16, Shape: tensor.Shape{7}},
		"covers 10 of the file's":  {Type: tensor.Int16, Shape: tensor.Shape{5}},
		"multiple of 8 bytes":      {Type: tensor.Float64},
		"more than one extent":     {Type: tensor.Int8, Shape: tensor.Shape{-1, -1}},
		"negative extent":          {Type: tensor.Int8, Shape: tensor.Shape{-2}},
		"is empty whatever":        {Type: tensor.Int8, Shape: tensor.Shape{0, -1}},
		"limit of 4 PiB":           {Type: tensor.Int8, Shape: tensor.Shape{1 << 40, 1 << 40}},
		"offset 13 is past":        {Type: tensor.Int8, Offset: 13},
		"offset -1 is not between": {Type: tensor.Int8, Offset: -1},
	} {
		_, err := raw.Format.Read(t.Context(), formattest.Bytes("x", []byte(content)), options)
		formattest.WantError(t, err, want)
	}
}

// Package npy reads and writes NumPy's .npy files.
package npy

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

const magic = "\x93NUMPY"

// Format reads versions 1 to 3 of .npy, and writes the same bytes as np.save.
var Format = format.Format{
	Name:         "npy",
	Extensions:   []string{".npy"},
	SingleTensor: true,
	Sniff:        func(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) },
	Read:         read,
	Plan:         plan,
}

func read(ctx context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	if in.Piped() && !options.Joining {
		return readPipe(in)
	}
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	t, err := ReadTensor(in, size)
	if err != nil {
		return nil, err
	}
	file := &format.File{Tensors: []*format.Tensor{t}}
	for endOf(t) < size {
		start := endOf(t)
		count := len(file.Following) + 1
		following := make([]byte, min(int64(len(magic)), size-start))
		if err := format.ReadFull(in, following, start, "what follows the array"); err != nil {
			return nil, err
		}
		if !options.Joining || string(following) != magic {
			return nil, trailingError(t, following)
		}
		if err := cmp.Or(ctx.Err(), options.Afford(int64(count)*format.TensorOverhead, "its arrays")); err != nil {
			return nil, err
		}
		if t, err = ReadTensor(io.NewSectionReader(in, start, size-start), size-start); err != nil {
			return nil, fmt.Errorf("array %d, at byte %d: %w", count+1, start, err)
		}
		t.Data.Source = in
		t.Data.Offset += start
		file.Following = append(file.Following, &format.File{Tensors: []*format.Tensor{t}})
	}
	return file, nil
}

// readPipe reads only the header. Any bytes after the array are therefore detected later, when its data has been read.
func readPipe(in store.Input) (*format.File, error) {
	t, err := ReadTensor(in, -1)
	if err != nil {
		return nil, err
	}
	t.Data.Source = format.CheckingEnd(in, endOf(t), func(following []byte) error { return trailingError(t, following) })
	return &format.File{Tensors: []*format.Tensor{t}}, nil
}

func endOf(t *format.Tensor) int64 { return t.Data.Offset + t.Bytes() }

// trailingError is the error for bytes that follow an array. np.load ignores them, which would silently lose data.
func trailingError(t *format.Tensor, following []byte) error {
	if bytes.HasPrefix(following, []byte(magic)) {
		return fmt.Errorf("another array follows the first, at byte %d; "+
			"to read them all, set the input's join (--join concat or --join stack)", endOf(t))
	}
	return fmt.Errorf("bytes that are no array follow %v of shape %v, so the header may be out of date; "+
		"if it is right, keep the first %d bytes, as head -c does", t.Type, t.Shape, endOf(t))
}

func plan(file *format.File, options format.WriteOptions) (*format.Layout, error) {
	if err := options.Uncompressed("npy"); err != nil {
		return nil, err
	}
	t, err := file.OnlyTensor("npy")
	if err != nil {
		return nil, err
	}
	header, err := Header(t.Type, t.Shape)
	if err != nil {
		return nil, err
	}
	var pieces format.Pieces
	pieces.Add(header)
	pieces.AddTensor(t)
	return pieces.Layout(), nil
}

// Package npy reads and writes NumPy's .npy files.
package npy

import (
	"bytes"
	"context"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/store"
)

const magic = "\x93NUMPY"

// Format reads versions 1 to 3 of .npy, and writes what np.save does.
var Format = format.Format{
	Name:       "npy",
	Extensions: []string{".npy"},
	Lone:       true,
	Sniff:      func(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) },
	Read:       read,
	Plan:       plan,
}

func read(_ context.Context, in store.Input, _ format.ReadOptions) (_ *format.File, err error) {
	size := int64(-1)
	if !in.Piped() {
		if size, err = in.Size(); err != nil {
			return nil, err
		}
	}
	t, err := ReadTensor(in, size)
	if err != nil {
		return nil, err
	}
	return &format.File{Tensors: []*format.Tensor{t}}, nil
}

func plan(file *format.File, options format.WriteOptions) (*format.Layout, error) {
	if err := options.Uncompressed("npy"); err != nil {
		return nil, err
	}
	t, err := file.LoneTensor("npy")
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

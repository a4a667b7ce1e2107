// Package raw reads and writes files that hold nothing but elements, little-endian and in C order.
package raw

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Format takes the type, shape and offset from ReadOptions. Without a shape, the tensor has one axis.
var Format = format.Format{
	Name: "raw", Extensions: []string{".bin", ".raw"}, SingleTensor: true, Headerless: true, Read: read, Plan: plan,
}

func read(_ context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	t := &format.Tensor{Type: options.Type, Shape: options.Shape.Clone(), Data: format.Data{Offset: options.Offset}}
	switch {
	case t.Type.IsZero():
		return nil, errors.New("a raw file does not say what it holds; give its dtype and shape")
	case t.Type.IsNumeric() && t.Type.Bits() < 8:
		t.Type = tensor.Uint8 // types below 8 bits are read as bytes, which the caller unpacks
	}
	if options.Offset < 0 || options.Offset > tensor.MaxBytes {
		return nil, fmt.Errorf("offset %d is not between 0 and 4 PiB", options.Offset)
	}
	if options.Shape == nil {
		t.Shape = tensor.Shape{-1}
	}
	if err := fitShape(t, in); err != nil {
		return nil, err
	}
	t.Data.Source = format.EndingAt(in, options.Offset+t.Bytes())
	return &format.File{Tensors: []*format.Tensor{t}}, nil
}

// fitShape replaces an extent of -1 with the one that the file's size implies, and checks that the shape covers the
// file exactly.
func fitShape(t *format.Tensor, in store.Input) error {
	given := t.Shape.Clone()
	free := slices.Index(given, -1)
	if free >= 0 {
		t.Shape[free] = 1
	}
	if slices.Contains(t.Shape, -1) {
		return fmt.Errorf("shape %v has more than one extent of -1", given)
	}
	need, err := t.Shape.Bytes(t.Type)
	if err != nil || free < 0 && in.Piped() {
		return err
	}
	size, err := in.Size()
	if err != nil {
		return err
	}
	have := size - t.Data.Offset
	switch {
	case have < 0:
		return fmt.Errorf("offset %d is past the end of the file's %d bytes", t.Data.Offset, size)
	case free < 0 && have < need:
		return fmt.Errorf("%v of shape %v needs %d bytes and the file has only %d; check dtype, shape and offset",
			t.Type, given, need, have)
	case free < 0 && have > need:
		return fmt.Errorf("%v of shape %v covers %d of the file's %d bytes; "+
			"check dtype, shape and offset, or use an extent of -1 and slice",
			t.Type, given, need, have)
	case free < 0:
		return nil
	case need == 0:
		return fmt.Errorf("shape %v is empty whatever -1 stands for; give every extent", given)
	case have%need != 0:
		return fmt.Errorf("%v of shape %v needs a multiple of %d bytes and the file has %d; check dtype, shape and offset",
			t.Type, given, need, have)
	}
	t.Shape[free] = have / need
	_, err = t.Shape.Bytes(t.Type)
	return err
}

func plan(file *format.File, options format.WriteOptions) (*format.Layout, error) {
	if err := options.Uncompressed("raw"); err != nil {
		return nil, err
	}
	t, err := file.OnlyTensor("raw")
	if err != nil {
		return nil, err
	}
	var pieces format.Pieces
	pieces.AddTensor(t)
	return pieces.Layout(), nil
}

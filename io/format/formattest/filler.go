// Package formattest stands in for the engine in the tests of formats, slowly and plainly.
package formattest

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels/layout"
	"github.com/tproc/tproc/tensor"
)

// Filler holds the C-order bytes of the tensors to write.
type Filler map[*format.Tensor][]byte

// Load reads every tensor of a file, and its parameters, so that the file can be written again.
func Load(file *format.File) (Filler, error) {
	filler := Filler{}
	for _, t := range file.Tensors {
		stored := []*format.Tensor{t}
		if t.Quant != nil {
			stored = append(stored, t.Quant.Scale, t.Quant.ZeroPoint)
		}
		for _, each := range stored {
			if each == nil || each.Column != nil && each.Column.Irregular != "" {
				continue
			}
			data, err := ReadAll(each)
			if err != nil {
				return nil, err
			}
			filler[each] = data
		}
	}
	return filler, nil
}

func (f Filler) bytes(t *format.Tensor) ([]byte, error) {
	data, ok := f[t]
	if !ok || int64(len(data)) != t.Bytes() {
		return nil, fmt.Errorf("the filler has %d bytes for tensor %q, not %d (known: %v)", len(data), t.Name, t.Bytes(), ok)
	}
	return data, nil
}

// Fill writes all the targets in shuffled pieces of uneven length.
func (f Filler) Fill(_ context.Context, targets []format.Target) error {
	type piece struct {
		to     io.WriterAt
		offset int
		data   []byte
	}
	var pieces []piece
	random := rand.New(rand.NewPCG(1, 2))
	for _, target := range targets {
		data, err := f.bytes(target.Tensor)
		if err != nil {
			return err
		}
		for at := 0; at < len(data); {
			end := min(len(data), at+1+random.IntN(len(data)/4+1))
			pieces = append(pieces, piece{target.To, at, data[at:end]})
			at = end
		}
		if target.CRC != nil {
			*target.CRC = crc32.ChecksumIEEE(data)
		}
	}
	random.Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
	for _, piece := range pieces {
		if _, err := piece.to.WriteAt(piece.data, int64(piece.offset)); err != nil {
			return err
		}
	}
	return nil
}

// Stream writes a tensor in order, in a few pieces.
func (f Filler) Stream(_ context.Context, t *format.Tensor, w io.Writer) error {
	data, err := f.bytes(t)
	if err != nil {
		return err
	}
	return writeInPieces(w, data)
}

// StreamBox writes a box in order, in a few pieces.
func (f Filler) StreamBox(_ context.Context, t *format.Tensor, box format.Box, w io.Writer) error {
	data, err := f.bytes(t)
	if err != nil || box.Shape.Count() == 0 {
		return err
	}
	size := t.Type.Size()
	from := tensor.View{Data: data, Shape: box.Shape, Strides: t.Shape.Strides(size), Size: size}
	for axis, start := range box.Start {
		from.Offset += start * from.Strides[axis]
	}
	dense := make([]byte, box.Shape.Count()*int64(size))
	layout.Copy(tensor.View{Data: dense, Shape: box.Shape, Strides: box.Shape.Strides(size), Size: size}, from)
	return writeInPieces(w, dense)
}

func writeInPieces(w io.Writer, data []byte) error {
	for step := len(data)/3 + 1; len(data) > 0; data = data[min(step, len(data)):] {
		if _, err := w.Write(data[:min(step, len(data))]); err != nil {
			return err
		}
	}
	return nil
}

// FillChunks writes each chunk whole, with one writer.
func (f Filler) FillChunks(ctx context.Context, to format.ChunkedOutput) error {
	t := to.Tensor
	writer := to.NewWriter()
	defer writer.Close()
	files := format.Grid{Shape: t.Shape, Chunk: to.File}
	for i := range files.Len() {
		file := files.Box(i)
		chunks := format.Grid{Shape: file.Shape, Chunk: to.Chunk}
		for j := range chunks.Len() {
			box := chunks.Box(j)
			for axis, start := range file.Start {
				box.Start[axis] += start
			}
			var elements bytes.Buffer
			if err := f.StreamBox(ctx, t, box, &elements); err != nil {
				return err
			}
			if err := writer.Write(box, elements.Bytes()); err != nil {
				return err
			}
		}
	}
	return nil
}

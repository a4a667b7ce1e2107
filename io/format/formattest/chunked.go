package formattest

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	chunkedMagic = "TOYCHUNK"
	lengthBytes  = 8
)

// Chunked is a toy format that holds one matrix, which it writes in deflated chunks of rows × columns.
// It is the smallest example of a format that reads and writes by box.
//
// A file is the magic "TOYCHUNK", the chunks in C order, a JSON footer, and the footer's length as a little-endian uint64.
func Chunked(rows, columns int64) format.Format {
	return format.Format{
		Name: "toy", Extensions: []string{".toy"}, SingleTensor: true, Indexed: true,
		Sniff: func(head []byte) bool { return bytes.HasPrefix(head, []byte(chunkedMagic)) },
		Read:  readChunked,
		Plan: func(file *format.File, _ format.WriteOptions) (*format.Layout, error) {
			return planChunked(file, tensor.Shape{rows, columns})
		},
	}
}

type chunkedFooter struct {
	Type         tensor.Type
	Shape, Chunk tensor.Shape
	Offsets      []int64 // where each chunk starts, and then where the last ends
}

func (f *chunkedFooter) grid() *format.Grid {
	return &format.Grid{Shape: f.Shape, Chunk: f.Chunk, ElementSize: f.Type.Size()}
}

func planChunked(file *format.File, chunk tensor.Shape) (*format.Layout, error) {
	t, err := file.OnlyTensor("toy")
	if err != nil {
		return nil, err
	}
	if len(t.Shape) != 2 || t.Type.BlockValues() != 1 {
		return nil, fmt.Errorf("toy holds a matrix of single values, not %v %v", t.Type, t.Shape)
	}
	write := func(ctx context.Context, out store.Output, data format.Filler) error {
		return writeChunked(ctx, out, data, t, chunk)
	}
	const compressorBytes = 1 << 20
	return &format.Layout{Size: -1, Memory: compressorBytes + 2*chunk.Count()*int64(t.Type.Size()), Write: write}, nil
}

func writeChunked(ctx context.Context, out io.Writer, data format.Filler, t *format.Tensor, chunk tensor.Shape) error {
	if _, err := io.WriteString(out, chunkedMagic); err != nil {
		return err
	}
	footer := chunkedFooter{t.Type, t.Shape, chunk, []int64{int64(len(chunkedMagic))}}
	grid := footer.grid()
	var deflated bytes.Buffer
	compressor, _ := flate.NewWriter(nil, flate.BestSpeed) // only a wrong level fails
	for i := range grid.Len() {
		compressor.Reset(&deflated)
		if err := data.StreamBox(ctx, t, grid.Box(i), compressor); err != nil {
			return err
		}
		_ = compressor.Close() // it writes to memory
		n, err := deflated.WriteTo(out)
		if err != nil {
			return err
		}
		footer.Offsets = append(footer.Offsets, footer.Offsets[i]+n)
	}
	text, err := json.Marshal(footer)
	if err != nil {
		return err
	}
	_, err = out.Write(binary.LittleEndian.AppendUint64(text, uint64(len(text))))
	return err
}

func readChunked(_ context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	footer, err := readFooter(in)
	if err != nil {
		return nil, err
	}
	frames := &deflatedChunks{in, footer.grid(), footer.Offsets}
	data, closer := options.WithDefaults().OpenChunks(format.Chunks{Frames: frames, Grid: frames.grid})
	return &format.File{Tensors: []*format.Tensor{{Type: footer.Type, Shape: footer.Shape, Data: data}}, Close: closer.Close}, nil
}

func readFooter(in store.Input) (*chunkedFooter, error) {
	errDamaged := errors.New("the footer is damaged")
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	end := max(0, size-lengthBytes)
	var length [lengthBytes]byte
	if err := format.ReadFull(in, length[:], end, "the footer"); err != nil {
		return nil, err
	}
	if binary.LittleEndian.Uint64(length[:]) > uint64(end) {
		return nil, errDamaged
	}
	text := make([]byte, binary.LittleEndian.Uint64(length[:]))
	if err := format.ReadFull(in, text, end-int64(len(text)), "the footer"); err != nil {
		return nil, err
	}
	var f chunkedFooter
	if json.Unmarshal(text, &f) != nil || len(f.Shape) != 2 || len(f.Chunk) != 2 || slices.Min(f.Chunk) < 1 || f.Type.Size() == 0 {
		return nil, errDamaged
	}
	for _, shape := range []tensor.Shape{f.Shape, f.Chunk} {
		if _, err := shape.Bytes(f.Type); err != nil {
			return nil, err
		}
	}
	if len(f.Offsets) != f.grid().Len()+1 || !slices.IsSorted(f.Offsets) {
		return nil, errDamaged
	}
	return &f, nil
}

// deflatedChunks implements store.Frames.
type deflatedChunks struct {
	in      io.ReaderAt
	grid    *format.Grid
	offsets []int64
}

func (c *deflatedChunks) Len() int { return c.grid.Len() }

func (c *deflatedChunks) Frame(i int) (store.Codec, int64) {
	return deflateCodec{}, c.grid.Box(i).Shape.Count() * int64(c.grid.ElementSize)
}

func (c *deflatedChunks) Open(i int, decoder store.Decoder) (io.Reader, error) {
	return decoder, decoder.Reset(io.NewSectionReader(c.in, c.offsets[i], c.offsets[i+1]-c.offsets[i]))
}

// deflateCodec implements store.Codec.
type deflateCodec struct{}

func (deflateCodec) Memory() int64                      { return 64 << 10 }
func (deflateCodec) NewDecoder() (store.Decoder, error) { return inflater{flate.NewReader(nil)}, nil }

type inflater struct{ io.Reader }

func (r inflater) Reset(source io.Reader) error { return r.Reader.(flate.Resetter).Reset(source, nil) }

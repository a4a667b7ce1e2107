package format

import (
	"context"
	"errors"
	"io"

	"github.com/tproc/tproc/internal/store"
)

// Pieces lays out a file that is literal bytes and whole tensors, one after another.
// The zero value is an empty file.
type Pieces struct {
	list []piece
	size int64
}

type piece struct {
	offset  int64
	literal []byte
	tensor  *Tensor
	copied  Segment
}

// Add appends literal bytes, which it keeps without copying.
func (p *Pieces) Add(literal []byte) {
	if len(literal) > 0 {
		p.list = append(p.list, piece{offset: p.size, literal: literal})
		p.size += int64(len(literal))
	}
}

// AddRange appends bytes of a source that must stay open until they are written.
func (p *Pieces) AddRange(source io.ReaderAt, offset, length int64) {
	p.list = append(p.list, piece{offset: p.size, copied: Segment{From: source, Offset: offset, Length: length}})
	p.size += length
}

// AddTensor appends a tensor's elements.
func (p *Pieces) AddTensor(t *Tensor) {
	p.list = append(p.list, piece{offset: p.size, tensor: t})
	p.size += t.Bytes()
}

// Pad appends zeros up to the next multiple of alignment.
func (p *Pieces) Pad(alignment int64) {
	p.Add(make([]byte, (alignment-p.size%alignment)%alignment))
}

// Size is the length so far, and so the offset of the next piece.
func (p *Pieces) Size() int64 { return p.size }

// Layout writes the pieces: all tensors in one Fill if the output can seek, else each in turn.
func (p *Pieces) Layout() *Layout {
	return &Layout{Size: p.size, Scattered: true, Write: p.write}
}

func (p *Pieces) write(ctx context.Context, out store.Output, data Filler) error {
	if !out.Seekable() {
		return p.stream(ctx, out, data)
	}
	var targets []Target
	for _, piece := range p.list {
		if piece.tensor != nil {
			targets = append(targets, Target{Tensor: piece.tensor, To: Section(out, piece.offset, piece.tensor.Bytes())})
		} else if err := piece.writeBytes(io.NewOffsetWriter(out, piece.offset)); err != nil {
			return err
		}
	}
	return data.Fill(ctx, targets)
}

func (p *Pieces) stream(ctx context.Context, out io.Writer, data Filler) (err error) {
	for _, piece := range p.list {
		if piece.tensor != nil {
			err = data.Stream(ctx, piece.tensor, out)
		} else {
			err = piece.writeBytes(out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeBytes writes a piece that is not a tensor.
func (p piece) writeBytes(out io.Writer) error {
	if p.copied.From == nil {
		_, err := out.Write(p.literal)
		return err
	}
	_, err := io.CopyN(out, io.NewSectionReader(p.copied.From, p.copied.Offset, p.copied.Length), p.copied.Length)
	if errors.Is(err, io.EOF) {
		return errors.New("the input was cut short during the run")
	}
	return err
}

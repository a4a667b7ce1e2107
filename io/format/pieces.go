package format

import (
	"context"
	"io"

	"github.com/tproc/tproc/io/store"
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
}

// Add appends literal bytes, which it keeps without copying.
func (p *Pieces) Add(literal []byte) {
	if len(literal) > 0 {
		p.list = append(p.list, piece{offset: p.size, literal: literal})
		p.size += int64(len(literal))
	}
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
			targets = append(targets, Target{Tensor: piece.tensor, To: io.NewOffsetWriter(out, piece.offset)})
		} else if _, err := out.WriteAt(piece.literal, piece.offset); err != nil {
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
			_, err = out.Write(piece.literal)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package pipeline

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// sliceFiller fills one shard's slices of a shared file. It is also the file as the format sees it,
// and drops all that is written outside Fill: that is for the finish to write.
type sliceFiller struct {
	*filler
	slices map[*family]slice
	file   store.Shared
	note   *fileNote
	// checkedByFirst leaves the checksums of an input tensor to the shard with its first slice.
	checkedByFirst bool

	filling atomic.Bool
	witness atomic.Pointer[witness]
	bytes   atomic.Int64
}

func (f *sliceFiller) Seekable() bool              { return true }
func (f *sliceFiller) Write(p []byte) (int, error) { return len(p), nil }

func (f *sliceFiller) WriteAt(p []byte, offset int64) (int, error) {
	if !f.filling.Load() {
		return len(p), nil
	}
	if f.witness.Load() == nil {
		if at := slices.IndexFunc(p, func(b byte) bool { return b != 0 }); at >= 0 {
			f.witness.Store(&witness{offset + int64(at), p[at]})
		}
	}
	f.bytes.Add(int64(len(p)))
	return f.file.WriteAt(p, offset)
}

// Fill implements format.Filler.
func (f *sliceFiller) Fill(ctx context.Context, targets []format.Target) error {
	f.filling.Store(true)
	defer f.filling.Store(false)
	whole := slices.DeleteFunc(slices.Clone(targets), func(target format.Target) bool {
		s, mine := f.slices[f.payloads[target.Tensor].family]
		return !mine || !s.whole()
	})
	if err := f.filler.Fill(ctx, whole); err != nil {
		return err
	}
	for _, parameters := range []bool{false, true} {
		for _, target := range targets {
			p := f.payloads[target.Tensor]
			if s, mine := f.slices[p.family]; mine && !s.whole() && p.parameter == parameters {
				if err := f.fillSlice(ctx, target, s); err != nil {
					return err
				}
			}
		}
	}
	f.note.Witness, f.note.CRCs = f.witness.Load(), map[int]uint32{}
	for i, target := range targets {
		if target.CRC != nil && *target.CRC != 0 {
			f.note.CRCs[i] = *target.CRC
		}
	}
	return nil
}

func (f *sliceFiller) fillSlice(ctx context.Context, target format.Target, s slice) error {
	box := s.box(f.payloads[target.Tensor])
	if box == nil {
		return nil
	}
	f.session.Unchecked = f.checkedByFirst && s.from > 0
	defer func() { f.session.Unchecked = false }()
	return f.write(ctx, target.Tensor, engine.Destination{At: target.To, CRC: target.CRC, Box: box})
}

// filled is the Filler of a file whose tensors the shards have written.
type filled struct {
	format.Filler
	notes []*fileNote
}

// Fill implements format.Filler.
func (f filled) Fill(_ context.Context, targets []format.Target) error {
	for i, target := range targets {
		if target.CRC != nil {
			*target.CRC = 0
			for _, note := range f.notes {
				*target.CRC ^= note.CRCs[i]
			}
		}
	}
	return nil
}

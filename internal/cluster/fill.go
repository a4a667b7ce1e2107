package cluster

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/outputs"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// sliceFiller fills one shard's slices of a shared file. The format's layout writes to it too,
// and it drops all that is written outside Fill, such as the header: that is for the finish to write.
type sliceFiller struct {
	*outputs.Filler
	slices map[*outputs.Family]slice
	file   store.Shared
	note   *fileNote
	// checkedByFirst leaves the checksums of an input tensor to the shard that has its first slice.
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
		s, mine := f.slices[f.PayloadOf(target.Tensor).Family]
		return !mine || !s.whole()
	})
	if err := f.Filler.Fill(ctx, whole); err != nil {
		return err
	}
	for target, p := range f.CodesFirst(targets) {
		if s, mine := f.slices[p.Family]; mine && !s.whole() {
			if err := f.fillSlice(ctx, target, s); err != nil {
				return err
			}
		}
	}

	f.note.Witness = f.witness.Load()
	f.note.CRCs = map[int]uint32{}
	for i, target := range targets {
		if target.CRC != nil && *target.CRC != 0 {
			f.note.CRCs[i] = *target.CRC
		}
	}
	return nil
}

func (f *sliceFiller) fillSlice(ctx context.Context, target format.Target, s slice) error {
	box := s.box(f.PayloadOf(target.Tensor))
	if box == nil {
		return nil
	}
	f.Session.Unchecked = f.checkedByFirst && s.from > 0
	defer func() { f.Session.Unchecked = false }()
	return f.Compute(ctx, target.Tensor, engine.Destination{At: target.To, CRC: target.CRC, Box: box})
}

// filled is the finish's Filler for a file whose tensors the shards have written. It only supplies their checksums.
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

package outputs

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/inputs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Filler computes the tensors of one file when its format asks for them. It implements format.Filler.
type Filler struct {
	Session *engine.Session
	// Fingerprint, if set, collects the CRC-32 of the codes, by which a sidecar knows them.
	Fingerprint *uint32

	dataset    *inputs.Dataset
	threads    int
	partial    bool // see Piece
	payloads   map[*format.Tensor]*Payload
	sharedLock sync.Mutex
}

// Payload is the elements of one stored tensor.
type Payload struct {
	Array       engine.Array
	IsParameter bool
	Family      *Family
}

// Family stands for one tensor of the dataset, and is shared by the payloads of its codes and its parameters.
// They are built on the same lazy arrays, so their passes must take turns.
type Family struct {
	Name  string
	turns *sync.Mutex
	plain bool // there are no parameters
}

func (a *Arranger) newFiller(g *Group, partial bool) *Filler {
	return &Filler{Session: g.Session, dataset: g.Dataset, threads: a.Engine.Threads(), partial: partial, payloads: map[*format.Tensor]*Payload{}}
}

// PayloadOf returns the elements of a tensor in the file's header.
func (f *Filler) PayloadOf(t *format.Tensor) *Payload { return f.payloads[t] }

func (f *Filler) newFamily(t *lazy.Tensor, plain bool) *Family {
	if f.dataset.SharesArrays {
		return &Family{Name: t.Name, turns: &f.sharedLock, plain: plain}
	}
	return &Family{Name: t.Name, turns: new(sync.Mutex), plain: plain}
}

// add describes a tensor as a file's header does, with tproc's own record of its quantization.
func (f *Filler) add(t *lazy.Tensor) *format.Tensor {
	family := f.newFamily(t, t.Quant == nil)
	describe := func(a engine.Array, isParameter bool) *format.Tensor {
		stored := &format.Tensor{Name: t.Name, Type: a.Type().Container(), Shape: a.Shape()}
		f.payloads[stored] = &Payload{Array: a, IsParameter: isParameter, Family: family}
		return stored
	}
	data, q := t.Data, t.Quant
	if q != nil && q.Packed {
		data = t.PackedCodes()
	}
	items, spans := t.PackedLists()
	if spans != nil {
		data = items
	}
	stored := describe(data, false)
	stored.Spans = spans
	stored.Native = t.Native
	stored.CopyOf = t.CopyOf()
	stored.Coordinate = t.Coordinate
	stored.Changes = t.Changes()
	stored.Axes = storedAxes(t, stored.Shape)
	if t.BlockedShape != nil {
		stored.Shape = t.BlockedShape
	}
	if q != nil {
		stored.Quant = &format.Quant{Code: t.Type(), Packed: q.Packed, Shape: t.Shape(), Block: q.Block, SpansRows: q.SpansRows}
		stored.Quant.Scale = describe(engine.Convert(q.Scale, tensor.Float32), true)
		if q.ZeroPoint != nil {
			stored.Quant.ZeroPoint = describe(q.ZeroPoint, true)
		}
	}
	return stored
}

// storedAxes leaves out the name of an axis along which codes are packed.
func storedAxes(t *lazy.Tensor, stored tensor.Shape) []format.Axis {
	axes := slices.Clone(t.Axes())
	if len(axes) != len(stored) {
		return nil
	}
	for axis, extent := range stored {
		if extent != t.Shape()[axis] {
			axes[axis].Dimension = nil
		}
	}
	return axes
}

// addCheckpoint describes the several tensors in which a model's runtime expects one quantized weight.
func (f *Filler) addCheckpoint(t *lazy.Tensor) (all []*format.Tensor) {
	family := f.newFamily(t, false)
	for i, array := range t.StoredArrays() {
		stored := &format.Tensor{Name: hf.StoredName(t.Name, array.Suffix), Type: array.Data.Type(), Shape: array.Data.Shape()}
		f.payloads[stored] = &Payload{Array: array.Data, IsParameter: i > 0, Family: family}
		all = append(all, stored)
	}
	return all
}

// Compute writes the elements of one tensor, or of the box to.Box of it.
func (f *Filler) Compute(ctx context.Context, t *format.Tensor, to engine.Destination) error {
	p := f.payloads[t]
	p.Family.turns.Lock()
	defer p.Family.turns.Unlock()
	to.Parameter = p.IsParameter
	// If tensors share arrays, another may need the same bytes of a pipe, or the same scales.
	if !f.dataset.SharesArrays {
		to.Last = !p.IsParameter
		to.DiscardScales = p.Family.plain
	}
	to.Piece = f.partial
	fingerprinted := f.Fingerprint != nil && !p.IsParameter
	if fingerprinted && to.CRC == nil {
		to.CRC = new(uint32)
	}
	err := f.Session.Write(ctx, p.Array, to)
	if fingerprinted {
		*f.Fingerprint ^= *to.CRC
	}
	return err
}

// Fill implements format.Filler.
func (f *Filler) Fill(ctx context.Context, targets []format.Target) error {
	families := f.byFamily(targets)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := parallel.ForEach(ctx, len(families), f.familiesAtOnce(targets), func(i int) error {
		for _, target := range families[i] {
			if err := f.Compute(ctx, target.Tensor, engine.Destination{At: target.To, CRC: target.CRC}); err != nil {
				cancel(err)
				return err
			}
		}
		return nil
	})
	if errors.Is(err, context.Canceled) {
		return context.Cause(ctx)
	}
	return err
}

// CodesFirst yields some targets with the codes before the parameters, since computing codes leaves their parameters ready.
func (f *Filler) CodesFirst(targets []format.Target) iter.Seq2[format.Target, *Payload] {
	return func(yield func(format.Target, *Payload) bool) {
		for _, parameters := range []bool{false, true} {
			for _, target := range targets {
				if p := f.payloads[target.Tensor]; p.IsParameter == parameters && !yield(target, p) {
					return
				}
			}
		}
	}
}

func (f *Filler) byFamily(targets []format.Target) (families [][]format.Target) {
	positions := map[*Family]int{}
	for target, p := range f.CodesFirst(targets) {
		i, seen := positions[p.Family]
		if !seen {
			i = len(families)
			positions[p.Family] = i
			families = append(families, nil)
		}
		families[i] = append(families[i], target)
	}
	return families
}

func (f *Filler) familiesAtOnce(targets []format.Target) int {
	largest := int64(0)
	for _, target := range targets {
		largest = max(largest, target.Tensor.Bytes())
	}
	switch {
	case f.dataset.Piped():
		return 1
	case largest > int64(f.threads)<<22:
		return 2 // one is read ahead while the other ends, and the reads stay near each other
	case largest > 2<<20:
		return max(f.threads, 2)
	}
	return max(f.threads, 4) // each is a read or two, and the disk needs several in flight
}

// Stream implements format.Filler.
func (f *Filler) Stream(ctx context.Context, t *format.Tensor, w io.Writer) error {
	return f.Compute(ctx, t, engine.Destination{InOrder: w})
}

// StreamBox implements format.Filler.
func (f *Filler) StreamBox(ctx context.Context, t *format.Tensor, box format.Box, w io.Writer) error {
	p := f.payloads[t]
	p.Family.turns.Lock()
	p.Array = engine.InPieces(p.Array)
	p.Family.turns.Unlock()
	return f.Compute(ctx, t, engine.Destination{InOrder: w, Box: new(engine.Box(box))})
}

// FillChunks implements format.Filler.
func (f *Filler) FillChunks(ctx context.Context, to format.ChunkedOutput) error {
	return f.Compute(ctx, to.Tensor, engine.Destination{Chunks: &to})
}

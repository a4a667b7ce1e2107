package pipeline

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// filler computes the tensors of one output for its format.
type filler struct {
	work     *work
	session  *engine.Session
	threads  int
	partial  bool
	payloads map[*format.Tensor]*payload
	// fingerprint, if set, collects the CRC-32 of the codes.
	fingerprint *uint32
}

// payload is the elements of one stored tensor.
type payload struct {
	array     engine.Array
	parameter bool
	// family is shared by codes and their parameters, whose passes must take turns.
	family *family
}

type family struct {
	sync.Mutex
	name  string
	plain bool // there are no parameters
}

func newFiller(r *run, w *work, session *engine.Session, partial bool) *filler {
	return &filler{work: w, session: session, threads: r.engine.Threads(), partial: partial, payloads: map[*format.Tensor]*payload{}}
}

// add describes a tensor as files store it.
func (f *filler) add(t *stages.Tensor) *format.Tensor {
	owner := &family{name: t.Name, plain: t.Quant == nil}
	describe := func(name string, a engine.Array, parameter bool) *format.Tensor {
		stored := &format.Tensor{Name: name, Type: a.Type().Container(), Shape: a.Shape()}
		f.payloads[stored] = &payload{array: a, parameter: parameter, family: owner}
		return stored
	}
	data, q := t.Data, t.Quant
	if q != nil && q.Packed {
		if data = f.work.packed[t.Data]; data == nil {
			data = stages.PackNibbles(t.Data, 0)
		}
	}
	stored := describe(t.Name, data, false)
	if stored.Native = t.Native; t.BlockedShape != nil {
		stored.Shape = t.BlockedShape
	}
	if q != nil {
		stored.Quant = &format.Quant{Code: t.Type(), Packed: q.Packed, Shape: t.Shape(), Block: q.Block, SpansRows: q.SpansRows}
		stored.Quant.Scale = describe(t.Name, engine.Convert(q.Scale, tensor.Float32), true)
		if q.ZeroPoint != nil {
			stored.Quant.ZeroPoint = describe(t.Name, q.ZeroPoint, true)
		}
	}
	return stored
}

// addParts describes the tensors that a runtime's layout stores for one.
func (f *filler) addParts(t *stages.Tensor) (stored []*format.Tensor) {
	owner := &family{name: t.Name}
	for i, part := range t.Parts() {
		stored = append(stored, &format.Tensor{Name: hf.PartName(t.Name, part.Suffix), Type: part.Data.Type(), Shape: part.Data.Shape()})
		f.payloads[stored[i]] = &payload{array: part.Data, parameter: i > 0, family: owner}
	}
	return stored
}

// storedBytes is the size of a tensor in a file, with its parameters.
func storedBytes(t *stages.Tensor) (size int64) {
	if parts := t.Parts(); parts != nil {
		for _, part := range parts {
			size += engine.Bytes(part.Data)
		}
		return size
	}
	size = engine.Bytes(t.Data)
	if packed := t.Quant == nil || t.Quant.Packed; packed && t.Type().Bits() == 4 {
		size = engine.Bytes(stages.PackNibbles(t.Data, 0))
	}
	if q := t.Quant; q != nil {
		if size += engine.Bytes(q.Scale); q.ZeroPoint != nil {
			size += engine.Bytes(q.ZeroPoint)
		}
	}
	return size
}

func (f *filler) write(ctx context.Context, t *format.Tensor, to engine.Destination) error {
	p := f.payloads[t]
	p.family.Lock()
	defer p.family.Unlock()
	to.Last, to.DiscardScales, to.Piece = !p.parameter, p.family.plain, f.partial
	to.Parameter = p.parameter
	fingerprinted := f.fingerprint != nil && !p.parameter
	if fingerprinted && to.CRC == nil {
		to.CRC = new(uint32)
	}
	err := f.session.Write(ctx, p.array, to)
	if fingerprinted {
		*f.fingerprint ^= *to.CRC
	}
	return err
}

// Fill implements format.Filler. Codes come before their parameters, which they leave ready.
func (f *filler) Fill(ctx context.Context, targets []format.Target) error {
	var families [][]format.Target
	positions := map[*family]int{}
	for _, parameters := range []bool{false, true} {
		for _, target := range targets {
			p := f.payloads[target.Tensor]
			if p.parameter != parameters {
				continue
			}
			if _, seen := positions[p.family]; !seen {
				positions[p.family], families = len(families), append(families, nil)
			}
			families[positions[p.family]] = append(families[positions[p.family]], target)
		}
	}
	// Two large tensors at a time keep all workers busy, and the reads near each other.
	limit := f.threads
	if f.work.piped() {
		limit = 1
	} else if slices.ContainsFunc(targets, func(target format.Target) bool { return target.Tensor.Bytes() > int64(limit)<<22 }) {
		limit = min(limit, 2)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := forEach(ctx, len(families), limit, func(i int) error {
		for _, target := range families[i] {
			if err := f.write(ctx, target.Tensor, engine.Destination{At: target.To, CRC: target.CRC}); err != nil {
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

// Stream implements format.Filler.
func (f *filler) Stream(ctx context.Context, t *format.Tensor, w io.Writer) error {
	return f.write(ctx, t, engine.Destination{InOrder: w})
}

// StreamBox implements format.Filler.
func (f *filler) StreamBox(ctx context.Context, t *format.Tensor, box format.Box, w io.Writer) error {
	p := f.payloads[t]
	p.family.Lock()
	p.array = engine.InPieces(p.array)
	p.family.Unlock()
	return f.write(ctx, t, engine.Destination{InOrder: w, Box: new(engine.Box(box))})
}

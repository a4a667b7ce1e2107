package hf

import (
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// Load is lazy.FromStored for any tensor, including those that Recognize has put together or marked as copy-only.
func Load(stored *format.Tensor, remote bool) *lazy.Tensor {
	origin := OriginOf(stored.Native)
	if origin.Stored == nil {
		t := lazy.FromStored(stored, remote)
		t.CopyOnly = origin.CopyOnly
		return t
	}
	q := stored.Quant
	quant := lazy.QuantOf(q, remote)
	grid := q.Shape.Grid(q.Block)
	quant.Scale = lazy.Decode(engine.Reshape(quant.Scale, grid))
	if quant.ZeroPoint != nil {
		quant.ZeroPoint = engine.Reshape(quant.ZeroPoint, grid)
	}
	codes := lazy.ArrayOf(stored, remote)
	switch {
	case stored.Type == tensor.Int32:
		codes = unpackWords(codes, q.Code, q.Shape[1])
	case q.Packed:
		bytes := q.Shape.Clone()
		bytes[len(bytes)-1] /= 2
		codes = lazy.UnpackNibbles(engine.Reshape(codes, bytes), q.Code, q.Shape)
		if len(bytes) == 3 {
			// gpt-oss stores each expert's matrix transposed, compared with the unquantized model.
			axes := []int{0, 2, 1}
			codes = engine.Transpose(codes, axes)
			quant.Scale = engine.Transpose(quant.Scale, axes)
			quant.Block[1], quant.Block[2] = quant.Block[2], quant.Block[1]
		}
	}
	quant.Scheme = q.Scheme
	asStored := func(*lazy.Tensor) []lazy.StoredArray {
		arrays := make([]lazy.StoredArray, len(origin.Stored))
		for i, s := range origin.Stored {
			arrays[i] = lazy.StoredArray{Suffix: s.Suffix, Data: lazy.ArrayOf(s.Tensor, remote)}
		}
		return arrays
	}
	quant.Checkpoint = &lazy.Checkpoint{Codes: codes, NameEnding: nameEndingFor(codes.Type()), Arrays: asStored}
	if slices.ContainsFunc(origin.Stored, isNamedAfterModule) {
		quant.Checkpoint.NameEnding = moduleWeightEnding
	}
	return &lazy.Tensor{Data: codes, Quant: quant, Native: stored.Native}
}

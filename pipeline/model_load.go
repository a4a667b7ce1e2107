package pipeline

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// checkpointTensor gives the codes and scales of a tensor that hf.Recognize has put together.
func checkpointTensor(stored *format.Tensor, parts []hf.Part, remote bool) *stages.Tensor {
	q := stored.Quant
	grid := q.Shape.Grid(q.Block)
	t := &stages.Tensor{Data: arrayOf(stored, remote), Native: stored.Native}
	quant := &stages.Quant{Block: clampBlock(q), Scale: engine.Reshape(arrayOf(q.Scale, remote), grid), Packed: q.Packed}
	if t.Quant = quant; q.ZeroPoint != nil {
		quant.ZeroPoint = engine.Reshape(arrayOf(q.ZeroPoint, remote), grid)
	}
	switch {
	case stored.Type == tensor.Int32:
		t.Data = stages.UnpackWords(t.Data, q.Code, q.Shape[1])
	case q.Scheme == hf.MXFP4:
		rows := q.Shape.Clone()
		rows[len(rows)-1] /= 2
		t.Data, quant.Scale = stages.UnpackNibbles(engine.Reshape(t.Data, rows), q.Code, q.Shape, 0), stages.PowersOfTwo(quant.Scale)
		if len(rows) == 3 {
			// The plain model has each expert's matrix the other way round.
			_ = t.Transpose([]int{0, 2, 1}) // only a scheme, which is set below, can forbid it
		}
	}
	t.Quant.Scheme = stages.Scheme(q.Scheme)
	t.Quant.Checkpoint = &stages.Checkpoint{Codes: t.Data, Read: func() []stages.Part {
		read := make([]stages.Part, len(parts))
		for i, p := range parts {
			read[i] = stages.Part{Suffix: p.Suffix, Data: arrayOf(p.Tensor, remote)}
		}
		return read
	}}
	return t
}

// clampBlock keeps a block within its tensor.
func clampBlock(q *format.Quant) tensor.Shape {
	block := q.Block.Clone()
	for axis, extent := range q.Shape {
		block[axis] = min(block[axis], max(extent, 1))
	}
	return block
}

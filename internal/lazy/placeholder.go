package lazy

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// placeholder is an array with a type and a shape and no data. Other arrays can be built on it, but none can be read.
type placeholder struct {
	engine.Array
	typ   tensor.Type
	shape tensor.Shape
}

func (p *placeholder) Type() tensor.Type   { return p.typ }
func (p *placeholder) Shape() tensor.Shape { return p.shape }

// Placeholder gives a tensor without data, on which a stage can be tried.
func Placeholder(typ tensor.Type, shape tensor.Shape) *Tensor {
	return &Tensor{Data: &placeholder{typ: typ, shape: shape}}
}

// DropData replaces t's arrays with placeholders, which frees the graph that takes most of its memory.
// Stages can still check and change the tensor, but no session may read it.
func (t *Tensor) DropData() {
	layout := t.layoutOfCodes()
	arrays := []*engine.Array{&t.Data}
	if q := t.Quant; q != nil {
		arrays = append(arrays, &q.Scale, &q.ZeroPoint)
		q.Checkpoint = layout
	}
	for _, a := range arrays {
		if *a != nil {
			*a = &placeholder{typ: (*a).Type(), shape: (*a).Shape()}
		}
	}
	t.packed = nil
	if layout != nil {
		layout.Codes = t.Data
	}
}

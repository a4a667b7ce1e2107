package stages

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// outlined is an array that can be built upon, but not read.
type outlined struct {
	engine.Array
	typ   tensor.Type
	shape tensor.Shape
}

func (o *outlined) Type() tensor.Type   { return o.typ }
func (o *outlined) Shape() tensor.Shape { return o.shape }

// Outline drops the recipe for t's elements, which is most of its memory, and keeps its description.
// Stages still check and change such a tensor, but no session may read it.
func (t *Tensor) Outline() {
	layout := t.Checkpoint()
	arrays := []*engine.Array{&t.Data}
	if q := t.Quant; q != nil {
		arrays, q.Checkpoint = append(arrays, &q.Scale, &q.ZeroPoint), layout
	}
	for _, a := range arrays {
		if *a != nil {
			*a = &outlined{typ: (*a).Type(), shape: (*a).Shape()}
		}
	}
	if layout != nil {
		layout.Codes = t.Data
	}
}

// Excerpt gives an empty file for some of the tensors of f, which has been through the stages.
// The same stages treat them there as they did among all the others.
func (f *File) Excerpt() File { return File{excerpt: len(f.Tensors) > 1, usual: f.usual} }

// lone reports that the file has one tensor, apart from columns such as ids.
func (f *File) lone() bool {
	count := 0
	for i := 0; i < len(f.Tensors) && count < 2; i++ {
		if !f.Tensors[i].NamedOnly() {
			count++
		}
	}
	return count == 1 && !f.excerpt
}

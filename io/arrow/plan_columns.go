package arrow

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

// This file chooses the columns of an output.

// output is a column to write: a tensor, or else one of the other columns.
type output struct {
	field    arrow.Field // without the quantization metadata
	layout   *field
	position int // in the input; the outputs are sorted by it

	tensor *format.Tensor
	origin *column // how an Arrow file stored the tensor; nil if none did

	other     int    // the index in otherColumns.fields
	inputName string // of the other column, before any rename
}

// addColumns lists the tensors and the other columns, in the order that they had in the input.
func (p *tablePlan) addColumns(file *format.File) error {
	if _, err := quantrecord.Flatten(file.Tensors); err != nil {
		return err
	}
	otherNames := map[string]bool{}
	for i, f := range p.others.fields {
		o := output{field: f, position: p.others.sources[0].positions[i], other: i, inputName: f.Name}
		o.field.Name = cmp.Or(file.Table.OtherColumns[i].NewName, f.Name)
		p.outputs = append(p.outputs, o)
		otherNames[o.field.Name] = true
	}
	p.rows = p.others.rows.Count
	if len(p.others.fields) == 0 && len(file.Tensors) > 0 && len(file.Tensors[0].Shape) > 0 {
		p.rows = file.Tensors[0].Shape[0]
	}
	for _, t := range file.Tensors {
		if err := p.checkTensor(t, file.Tensors[0]); err != nil {
			return err
		}
		if err := p.addTensor(t, otherNames); err != nil {
			return err
		}
	}
	slices.SortStableFunc(p.outputs, func(a, b output) int { return cmp.Compare(a.position, b.position) })
	return nil
}

// checkTensor refuses a tensor that cannot be a column of this table. first is the file's first tensor.
func (p *tablePlan) checkTensor(t, first *format.Tensor) error {
	switch {
	case len(t.Shape) == 0:
		return fmt.Errorf("tensor %q is a scalar and a column needs rows; reshape it, or write arrow-tensor", t.Name)
	case t.Type.BlockValues() != 1:
		return fmt.Errorf("tensor %q has the block type %v, which arrow cannot hold; dequantize it", t.Name, t.Type)
	case t.Shape[0] == p.rows:
		return nil
	case len(p.others.fields) > 0:
		return fmt.Errorf("tensor %q has %d rows and column %q has %d; leave the other columns out with tensors",
			t.Name, t.Shape[0], p.others.fields[0].Name, p.rows)
	}
	return fmt.Errorf("tensor %q has %d rows and tensor %q has %d, so they cannot be columns of one table; "+
		"put {name} in the output path, or write safetensors", t.Name, t.Shape[0], first.Name, p.rows)
}

// addTensor adds the column of a tensor, and those of its quantization parameters if they vary by row.
func (p *tablePlan) addTensor(t *format.Tensor, otherNames map[string]bool) error {
	add := func(name string, t *format.Tensor, like, origin *column) error {
		if otherNames[name] {
			return fmt.Errorf("tensor %q has the name of another column; rename it", name)
		}
		if t == nil {
			return nil
		}
		f, err := like.outputField(name, t)
		p.outputs = append(p.outputs, output{field: f, position: like.position, tensor: t, origin: origin})
		return err
	}
	origin, _ := t.Native.(*column)
	like := origin
	if like == nil {
		// A stream gets nested lists, because it is the format of Hugging Face datasets, which refuses fixed-shape tensors.
		like = blankColumn(math.MaxInt, len(t.Shape) > 1 && p.hasFooter)
	}
	if err := add(t.Name, t, like, origin); err != nil {
		return err
	}
	switch q := t.Quant; {
	case q == nil:
	case q.Scale.Type != tensor.Float32:
		return fmt.Errorf("tensor %q has %v scales and arrow takes float32 ones; dequantize it, or write safetensors",
			t.Name, q.Scale.Type)
	case variesByRow(q):
		parameter := blankColumn(like.position, like.style == fixedShapeTensor && len(t.Shape) > 1)
		if err := add(t.Name+quantrecord.ScaleSuffix, q.Scale, parameter, nil); err != nil {
			return err
		}
		return add(t.Name+quantrecord.ZeroPointSuffix, q.ZeroPoint, parameter, nil)
	case q.Scale.Shape.Count() > maxListedValues:
		return fmt.Errorf("tensor %q has %d scales that span rows, and a field's metadata takes %d; "+
			"use a scale a row, or write safetensors", t.Name, q.Scale.Shape.Count(), maxListedValues)
	}
	return nil
}

// blankColumn is the model for a column that no Arrow file held.
func blankColumn(position int, isFixedShapeTensor bool) *column {
	c := &column{position: position, style: nestedLists, levels: []arrow.Field{{Nullable: true}}}
	if isFixedShapeTensor {
		c.style = fixedShapeTensor
	}
	return c
}

// fillsAtOnce reports whether one call of Filler.Fill can write all the tensor data. Booleans are packed in order,
// and the parameters in a field's metadata are needed before anything else.
func (p *tablePlan) fillsAtOnce() bool {
	return !slices.ContainsFunc(p.outputs, func(o output) bool {
		t := o.tensor
		return t != nil && (t.Type == tensor.Bool || t.Quant != nil && !variesByRow(t.Quant))
	})
}

package tables

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/quantrecord"
	"github.com/tproc/tproc/tensor"
)

// This file chooses the columns of an output.

// Plan is the columns of an output, and its metadata.
type Plan struct {
	Outputs []Output
	Rows    int64
	Others  *Others

	fixedShapeTensors bool
	metadata          []format.Pair
	descriptions      []Description
}

// NewPlan checks that a file's tensors can be columns of one table. Those that no table held become fixed-shape tensors
// if fixedShapeTensors is set, and otherwise nested lists, which are all that Hugging Face datasets loads.
func NewPlan(file *format.File, fixedShapeTensors bool, memory *Budget) (*Plan, error) {
	others, err := NewOthers(file.Table)
	if err != nil {
		return nil, err
	}
	p := &Plan{Others: others, fixedShapeTensors: fixedShapeTensors, metadata: file.Metadata}
	if err := p.addColumns(file); err != nil {
		return nil, err
	}
	return p, p.findDescriptions(file, memory)
}

// Schema gives the output's schema. Without data, zeros take the place of the quantization parameters
// in the metadata. The encoded size is the same either way.
func (p *Plan) Schema(ctx context.Context, data format.Filler) (*arrow.Schema, error) {
	fields := make([]arrow.Field, len(p.Outputs))
	for i, o := range p.Outputs {
		fields[i] = o.Field
		if o.Tensor == nil || o.Tensor.Quant == nil {
			continue
		}
		var err error
		if fields[i], err = withQuantization(ctx, o.Field, o.Tensor.Quant, data); err != nil {
			return nil, err
		}
	}
	return arrow.NewSchema(fields, new(p.schemaMetadata())), nil
}

// Output is a column to write: a tensor, or else one of the other columns.
type Output struct {
	Field    arrow.Field // without the quantization metadata
	position int         // in the input; the outputs are sorted by it

	Tensor *format.Tensor
	// Row is the shape of a row of the tensor. Its first extent is -1 if the rows may differ in length.
	Row    tensor.Shape
	origin *column // how an Arrow file stored the tensor; nil if none did

	Other     int    // the index in Others.Fields
	inputName string // of the other column, before any rename
}

// addColumns lists the tensors and the other columns, in the order that they had in the input.
func (p *Plan) addColumns(file *format.File) error {
	if _, err := quantrecord.Flatten(file.Tensors); err != nil {
		return err
	}
	otherNames := map[string]bool{}
	for i, f := range p.Others.Fields {
		o := Output{Field: f, position: p.Others.Sources[0].Positions[i], Other: i, inputName: f.Name}
		o.Field.Name = cmp.Or(file.Table.OtherColumns[i].NewName, f.Name)
		p.Outputs = append(p.Outputs, o)
		otherNames[o.Field.Name] = true
	}
	p.Rows = p.Others.Rows.Count
	if len(p.Others.Fields) == 0 && len(file.Tensors) > 0 && len(file.Tensors[0].Shape) > 0 {
		p.Rows = file.Tensors[0].RowCount()
	}
	for _, t := range file.Tensors {
		if err := p.checkTensor(t, file.Tensors[0]); err != nil {
			return err
		}
		if err := p.addTensor(t, otherNames); err != nil {
			return err
		}
	}
	slices.SortStableFunc(p.Outputs, func(a, b Output) int { return cmp.Compare(a.position, b.position) })
	return nil
}

// checkTensor refuses a tensor that cannot be a column of this table. first is the file's first tensor.
func (p *Plan) checkTensor(t, first *format.Tensor) error {
	switch {
	case len(t.Shape) == 0:
		return fmt.Errorf("tensor %q is a scalar and a column needs rows; reshape it, or write arrow-tensor", t.Name)
	case t.Type.BlockValues() != 1:
		return fmt.Errorf("tensor %q has the block type %v, which a table cannot hold; dequantize it", t.Name, t.Type)
	case t.RowCount() == p.Rows:
		return nil
	case len(p.Others.Fields) > 0:
		return fmt.Errorf("tensor %q has %d rows and column %q has %d; leave the other columns out with tensors",
			t.Name, t.RowCount(), p.Others.Fields[0].Name, p.Rows)
	}
	return fmt.Errorf("tensor %q has %d rows and tensor %q has %d, so they cannot be columns of one table; "+
		"put {name} in the output path, or write safetensors", t.Name, t.RowCount(), first.Name, p.Rows)
}

// addTensor adds the column of a tensor, and those of its quantization parameters if they vary by row.
func (p *Plan) addTensor(t *format.Tensor, otherNames map[string]bool) error {
	add := func(name string, t *format.Tensor, like, origin *column) error {
		if otherNames[name] {
			return fmt.Errorf("tensor %q has the name of another column; rename it", name)
		}
		if t == nil {
			return nil
		}
		f, err := like.outputField(name, t)
		p.Outputs = append(p.Outputs, Output{Field: f, position: like.position, Tensor: t, Row: like.outputRow(t), origin: origin})
		return err
	}
	origin, _ := t.Native.(*column)
	like := origin
	if like == nil {
		like = blankColumn(math.MaxInt, len(t.Shape) > 1 && p.fixedShapeTensors)
	}
	if err := add(t.Name, t, like, origin); err != nil {
		return err
	}
	switch q := t.Quant; {
	case q == nil:
	case q.Scale.Type != tensor.Float32:
		return fmt.Errorf("tensor %q has %v scales and a table takes float32 ones; dequantize it, or write safetensors",
			t.Name, q.Scale.Type)
	case q.VariesByRow():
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

// RowRead gives the shape that a row of the tensor had in its input, if that was a table.
func (o *Output) RowRead() (shape tensor.Shape, wasColumn bool) {
	if o.origin == nil {
		return nil, false
	}
	return o.origin.shape, true
}

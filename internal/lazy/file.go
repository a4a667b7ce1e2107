package lazy

import (
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// File is the tensors of one input, on their way through the stages.
type File struct {
	Tensors []*Tensor
	// Header is the metadata that the outputs will get. A stage may replace its Native. It may be nil.
	Header *format.File
	// OutputFormat is the format that the tensors will be written in. It may be nil.
	OutputFormat *format.Format
	// Sidecar is the path at which the scales of a single-tensor format were looked for and not found, if any.
	Sidecar string
	// Notice, if set, receives what the user should know.
	Notice func(text string)
	// KeepsPlain makes a quantization scheme pass over the tensors, since their loader reads only plain values.
	KeepsPlain bool
	// LacksTensors is set for an excerpt that does not hold all the tensors of its file.
	LacksTensors bool
	// SharesArrays is set if several tensors may be built on one lazy array. They must then be computed one at a time,
	// and what one of them reads from a pipe must be kept for the others.
	SharesArrays bool

	// Rows is set if the tensors are the columns of a table. It says which of the table's rows they hold.
	Rows *tensor.Range
	// OtherColumns are the table's columns that are not tensors.
	OtherColumns []OtherColumn
	// CopiesStructs is set if the output copies struct columns whole, so that no stage may change their members.
	CopiesStructs bool
	// RowsMixedBy names the first stage after which axis 0 of some column no longer indexed the table's rows.
	RowsMixedBy string
	// RowsPartedBy names the first stage that, once the rows were mixed, picked elements in only some columns.
	RowsPartedBy string

	otherColumns map[string]*OtherColumn // by ReadAs
	excerpt      bool
}

// Excerpt gives an empty File that is to hold some of the tensors of f, which has been through the stages.
// The same stages then treat those tensors as they did when they could see all of f.
func (f *File) Excerpt() File {
	return File{Header: f.Header, KeepsPlain: f.KeepsPlain, excerpt: true}
}

// IsExcerpt reports whether the tensors are taken from a file on which the stages have already run.
func (f *File) IsExcerpt() bool { return f.excerpt }

// HasOneTensor reports whether the input has exactly one tensor, not counting columns such as ids.
func (f *File) HasOneTensor() bool {
	count := 0
	for i := 0; i < len(f.Tensors) && count < 2; i++ {
		if !f.Tensors[i].NamedOnly() {
			count++
		}
	}
	return count == 1 && !f.LacksTensors
}

// UsualFloat is the float type of 16 bits or more that holds the most plain values, or the zero Type if there are none.
func UsualFloat(tensors []*Tensor) (usual tensor.Type) {
	counts := map[tensor.Type]float64{}
	for _, t := range tensors {
		typ := t.Type()
		if t.Quant != nil || t.CopyOnly != "" || !typ.IsFloat() || typ.Size() == 1 {
			continue
		}
		counts[typ] += float64(t.Shape().Count())
		if counts[typ] > counts[usual] {
			usual = typ
		}
	}
	return usual
}

package hf

import (
	"strings"

	"github.com/tproc/tproc/io/format"
)

// Origin says where and how a checkpoint kept a tensor.
type Origin struct {
	File int // the weights file, as an index into Index.Files
	// Stored are the stored tensors that make up a quantized one, its codes first.
	Stored []StoredTensor
	// CopyOnly, if set, says why the elements are not plain values and cannot be decoded.
	CopyOnly string

	stack  string   // names the tensor that this one is cut from, if it is a layer of stacked experts
	listed *listing // set for codes that the file's metadata lists
}

// FormatName implements format.Native.
func (*Origin) FormatName() string { return "safetensors" }

// OriginOf gives a copy of the Origin in a tensor's Native, or the zero Origin if it has none.
func OriginOf(native format.Native) Origin {
	if origin, ok := native.(*Origin); ok {
		return *origin
	}
	return Origin{}
}

// SameFileAs gives the Native for a new tensor that is to go into the same weights file as an existing one.
// It is nil if that tensor does not come from a model.
func SameFileAs(native format.Native) format.Native {
	if origin, ok := native.(*Origin); ok {
		return &Origin{File: origin.File}
	}
	return nil
}

// StoredTensor is one of the tensors that a checkpoint stores for a quantized tensor. See StoredName for the suffix.
type StoredTensor struct {
	Suffix string
	*format.Tensor
}

// StoredName names a stored tensor after its quantized tensor. A suffix that starts with a dot replaces the last
// component of the name: "fc.weight" has "fc.weight_scale" and "fc.input_scale".
func StoredName(name, suffix string) string {
	if strings.HasPrefix(suffix, ".") {
		return ModuleOf(name) + suffix
	}
	return name + suffix
}

// ModuleOf drops the last component of a name that has several.
func ModuleOf(name string) string {
	if at := strings.LastIndexByte(name, '.'); at >= 0 {
		return name[:at]
	}
	return name
}

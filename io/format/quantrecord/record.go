// Package quantrecord is the versioned JSON that tells how a file's codes are quantized,
// and the naming of the tensors that hold their parameters.
package quantrecord

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	// Version is the version of the records that are written. A change that older readers would misread raises it.
	Version = 1
	// Key is the metadata key that records are kept under.
	Key = "tproc.quantization"
	// ScaleSuffix follows the name of the codes in the name of their scales.
	ScaleSuffix = "_scale"
	// ZeroPointSuffix follows the name of the codes in the name of their zero points.
	ZeroPointSuffix = "_zero_point"

	maxRecordBytes = 1 << 16
)

// Record is a format.Quant without the values of its parameters. It goes through encoding/json.
type Record struct {
	Version      int          `json:"version"`
	Code         tensor.Type  `json:"code"`
	Packed       bool         `json:"packed,omitempty"`
	Shape        tensor.Shape `json:"shape"`
	Block        tensor.Shape `json:"block"`
	HasZeroPoint bool         `json:"zero_point,omitempty"`
}

// Of gives the record of q.
func Of(q *format.Quant) Record {
	return Record{Version, q.Code, q.Packed, q.Shape.Clone(), q.Block.Clone(), q.ZeroPoint != nil}
}

// UnmarshalJSON refuses other versions, and records that describe no quantization.
func (r *Record) UnmarshalJSON(text []byte) error {
	if len(text) > maxRecordBytes {
		return errors.New("it is past the limit of 64 KiB")
	}
	var versioned struct{ Version int }
	if err := json.Unmarshal(text, &versioned); err != nil {
		return format.ExplainJSON(err)
	}
	if versioned.Version != Version {
		return fmt.Errorf("it has version %d and this tproc reads version %d; use a newer tproc", versioned.Version, Version)
	}
	type fields Record
	if err := json.Unmarshal(text, (*fields)(r)); err != nil {
		return format.ExplainJSON(err)
	}
	return r.check()
}

func (r *Record) check() error {
	isCode := r.Code.IsInteger() && r.Code.Bits() <= 16 || r.Code.IsFloat() && r.Code.Bits() == 8
	if !isCode {
		return fmt.Errorf("%q is not a type of codes", r.Code)
	}
	if _, err := r.Shape.Bytes(r.Code); err != nil {
		return err
	}
	if r.Packed && !r.Code.Packable() {
		return fmt.Errorf("%v codes cannot be packed", r.Code)
	}
	if len(r.Block) != len(r.Shape) {
		return fmt.Errorf("the block has rank %d and the shape rank %d", len(r.Block), len(r.Shape))
	}
	for axis, extent := range r.Block {
		if extent < min(1, r.Shape[axis]) || extent > tensor.MaxBytes {
			return fmt.Errorf("block %v does not divide up shape %v", r.Block, r.Shape)
		}
	}
	return nil
}

// Stored gives the type and shape that the codes have in a file.
func (r Record) Stored() (tensor.Type, tensor.Shape) {
	if !r.Packed {
		return r.Code.Container(), r.Shape
	}
	shape := r.Shape.Clone()
	if len(shape) == 0 {
		return tensor.Uint8, tensor.Shape{1} // packing gives a scalar an axis
	}
	shape[len(shape)-1] = tensor.CeilDiv(shape[len(shape)-1], 2)
	return tensor.Uint8, shape
}

// Apply checks the tensors against the record and sets codes.Quant. Pass nil for a parameter that the file lacks;
// that is an error if the record requires it.
// Where the file could give the codes only as opaque bytes, as .npy does for float8, it sets their type too.
func (r Record) Apply(codes, scale, zeroPoint *format.Tensor) error {
	storedType, storedShape := r.Stored()
	grid := r.Shape.Grid(r.Block)
	if err := checkAndSetType(codes, "codes", storedType, storedShape); err != nil {
		return err
	}
	if err := checkAndSetType(scale, "scales", tensor.Float32, grid); err != nil {
		return err
	}
	if !r.HasZeroPoint {
		zeroPoint = nil
	} else if err := checkAndSetType(zeroPoint, "zero points", r.Code.Container(), grid); err != nil {
		return err
	}
	codes.Quant = &format.Quant{
		Code: r.Code, Packed: r.Packed, Shape: r.Shape.Clone(), Block: r.Block.Clone(), Scale: scale, ZeroPoint: zeroPoint,
	}
	return nil
}

// checkAndSetType checks t's type and shape. If t holds opaque bytes and want is a one-byte float, it sets t.Type to want.
func checkAndSetType(t *format.Tensor, role string, want tensor.Type, shape tensor.Shape) error {
	if t == nil {
		return fmt.Errorf("the quantization record calls for %s that are not there", role)
	}
	untyped := want.IsFloat() && want.Size() == 1 && t.Type == tensor.Opaque("|V1", 1)
	if t.Type != want && !untyped || !slices.Equal(t.Shape, shape) {
		return fmt.Errorf("the quantization record calls for %s of %v %v, not %v %v", role, want, shape, t.Type, t.Shape)
	}
	t.Type = want
	return nil
}

package gguf

import (
	"bytes"
	"testing"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// withShapeKey is a file of one q8_0 tensor that is stored as [3, 32].
func withShapeKey(name string, extents ...int32) []byte {
	key := fields{"comfy.gguf.orig_shape." + name, uint32(9), uint32(5), uint64(len(extents)), extents}
	return fields{
		start(1, 2), textKey("general.architecture", "sdxl"), key,
		described(name, 8, 0, 32, 3), padTo(32), make([]byte, 3*34), padTo(32),
	}.bytes()
}

func TestOriginalShapeFollowsItsTensor(t *testing.T) {
	data := withShapeKey("conv", 2, 2, 4, 2, 3)
	file := readBytes(t, data)
	conv := file.Tensors[0]
	if !conv.Shape.Equal(tensor.Shape{2, 2, 4, 2, 3}) {
		t.Fatalf("the shape is %v", conv.Shape)
	}
	if !bytes.Equal(written(t, file), data) {
		t.Error("a copy differs")
	}
	conv.Name = "other"
	if !bytes.Equal(written(t, file), withShapeKey("other", 2, 2, 4, 2, 3)) {
		t.Error("the key does not follow a rename")
	}
	conv.Shape = tensor.Shape{96}
	if bytes.Contains(written(t, file), []byte("orig_shape")) {
		t.Error("the key outlives the shape")
	}
}

func TestWrongOriginalShapeIsRefused(t *testing.T) {
	for _, extents := range [][]int32{{5, 5}, {-3, -32}, {}} {
		_, err := Format.Read(t.Context(), formattest.Bytes("test.gguf", withShapeKey("conv", extents...)), format.ReadOptions{})
		wantError(t, err, "for the 96 values")
	}
}

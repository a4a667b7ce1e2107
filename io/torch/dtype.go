package torch

import (
	"slices"
	"strings"
	"sync"

	"github.com/tproc/tproc/io/pickle"
	"github.com/tproc/tproc/tensor"
)

// dtype is one of PyTorch's element types.
type dtype struct {
	name    string // in module torch
	storage string // the class of its storages; the newer types use untyped ones
	tensor.Type
	// words is how many numbers an element has, each with its own byte order. It is 0 for the types of quantized tensors.
	words int
}

var dtypes = sync.OnceValue(func() []dtype {
	return []dtype{
		{"float32", "FloatStorage", tensor.Float32, 1},
		{"bfloat16", "BFloat16Storage", tensor.BFloat16, 1},
		{"float16", "HalfStorage", tensor.Float16, 1},
		{"float64", "DoubleStorage", tensor.Float64, 1},
		{"int64", "LongStorage", tensor.Int64, 1},
		{"int32", "IntStorage", tensor.Int32, 1},
		{"int16", "ShortStorage", tensor.Int16, 1},
		{"int8", "CharStorage", tensor.Int8, 1},
		{"uint8", "ByteStorage", tensor.Uint8, 1},
		{"bool", "BoolStorage", tensor.Bool, 1},
		{"complex64", "ComplexFloatStorage", tensor.Opaque("<c8", 8), 2},
		{"complex128", "ComplexDoubleStorage", tensor.Opaque("<c16", 16), 2},
		{"uint16", "", tensor.Uint16, 1},
		{"uint32", "", tensor.Uint32, 1},
		{"uint64", "", tensor.Uint64, 1},
		{"float8_e4m3fn", "", tensor.Float8E4M3, 1},
		{"float8_e5m2", "", tensor.Float8E5M2, 1},
		// These have the names that safetensors gives them.
		{"float8_e4m3fnuz", "", tensor.Opaque("F8_E4M3FNUZ", 1), 1},
		{"float8_e5m2fnuz", "", tensor.Opaque("F8_E5M2FNUZ", 1), 1},
		{"float8_e8m0fnu", "", tensor.Opaque("F8_E8M0", 1), 1},
		// The legacy form needs the sizes of these to find the storages that follow.
		{"qint8", "QInt8Storage", tensor.Int8, 0},
		{"qint32", "QInt32Storage", tensor.Int32, 0},
		{"quint8", "QUInt8Storage", tensor.Uint8, 0},
		{"quint4x2", "QUInt4x2Storage", tensor.Uint8, 0},
		{"quint2x4", "QUInt2x4Storage", tensor.Uint8, 0},
	}
})

func findDtype(matches func(dtype) bool) *dtype {
	if at := slices.IndexFunc(dtypes(), matches); at >= 0 {
		return &dtypes()[at]
	}
	return nil
}

// dtypeNamed gives the type that a value such as torch.float32 stands for, if tensors of it can be read.
func dtypeNamed(value pickle.Value) (*dtype, error) {
	global, _ := value.(pickle.Global)
	name, inTorch := strings.CutPrefix(string(global), "torch.")
	found := findDtype(func(d dtype) bool { return inTorch && d.name == name && d.words > 0 })
	if found == nil {
		return nil, unreadablef("it has the type %.60q", global)
	}
	return found, nil
}

// dtypeOfStorage gives the type in which a class of storages counts its elements, or nil.
func dtypeOfStorage(class pickle.Global) *dtype {
	name, inTorch := strings.CutPrefix(string(class), "torch.")
	name = name[strings.LastIndexByte(name, '.')+1:] // as in torch.cuda.FloatStorage
	if name == "UntypedStorage" {
		name = "ByteStorage"
	}
	return findDtype(func(d dtype) bool { return inTorch && name != "" && d.storage == name })
}

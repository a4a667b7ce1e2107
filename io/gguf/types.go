package gguf

import (
	"sync"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/kernels/ggml"
	"github.com/tproc/tproc/tensor"
)

// noFileType marks a type that no value of general.file_type stands for.
const noFileType = -1

type typeRow struct {
	id       uint32
	element  tensor.Type
	fileType int // general.file_type for a model that is mostly of this type
}

var typeTable = sync.OnceValue(func() []typeRow {
	return []typeRow{
		{0, tensor.Float32, 0},
		{1, tensor.Float16, 1},
		{2, ggml.Q40, 2},
		{3, ggml.Q41, 3},
		{6, ggml.Q50, 8},
		{7, ggml.Q51, 9},
		{8, ggml.Q80, 7},
		{9, tensor.Blocks("q8_1", 32, 36), noFileType},
		{10, ggml.Q2K, 10},
		{11, ggml.Q3K, 12},
		{12, ggml.Q4K, 15},
		{13, ggml.Q5K, 17},
		{14, ggml.Q6K, 18},
		{15, tensor.Blocks("q8_k", 256, 292), noFileType},
		{16, tensor.Blocks("iq2_xxs", 256, 66), 19},
		{17, tensor.Blocks("iq2_xs", 256, 74), 20},
		{18, tensor.Blocks("iq3_xxs", 256, 98), 23},
		{19, tensor.Blocks("iq1_s", 256, 50), 24},
		{20, tensor.Blocks("iq4_nl", 32, 18), 25},
		{21, tensor.Blocks("iq3_s", 256, 110), 26},
		{22, tensor.Blocks("iq2_s", 256, 82), 28},
		{23, tensor.Blocks("iq4_xs", 256, 136), 30},
		{24, tensor.Int8, noFileType},
		{25, tensor.Int16, noFileType},
		{26, tensor.Int32, noFileType},
		{27, tensor.Int64, noFileType},
		{28, tensor.Float64, noFileType},
		{29, tensor.Blocks("iq1_m", 256, 56), 31},
		{30, tensor.BFloat16, 32},
		{34, tensor.Blocks("tq1_0", 256, 54), 36},
		{35, tensor.Blocks("tq2_0", 256, 66), 37},
		{39, tensor.Blocks("mxfp4", 32, 17), 38},
		{40, tensor.Blocks("nvfp4", 64, 36), 39},
		{41, tensor.Blocks("q1_0", 128, 18), 40},
	}
})

func typeWithID(id uint32) (tensor.Type, bool) {
	for _, row := range typeTable() {
		if row.id == id {
			return row.element, true
		}
	}
	return tensor.Type{}, false
}

func rowOf(t tensor.Type) (typeRow, bool) {
	for _, row := range typeTable() {
		if row.element == t {
			return row, true
		}
	}
	return typeRow{fileType: noFileType}, false
}

func isBlocks(t tensor.Type) bool { return t.BlockValues() > 1 }

// mainType is the type that holds the most values.
func mainType(tensors []*format.Tensor) (most tensor.Type) {
	values := map[tensor.Type]float64{}
	for _, t := range tensors {
		values[t.Type] += float64(t.Shape.Count())
		if values[t.Type] > values[most] {
			most = t.Type
		}
	}
	return most
}

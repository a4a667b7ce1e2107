// Package hf holds what tproc knows about Hugging Face models: which files make up a folder, its index and config.json,
// the roles of layers, the quantization schemes, and the layouts in which checkpoints store quantized weights.
// It opens and writes no files.
package hf

import (
	"path"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
)

// The names that transformers looks for.
const (
	ConfigName  = "config.json"
	WeightsName = "model.safetensors"
	IndexSuffix = ".index.json"
	IndexName   = WeightsName + IndexSuffix
)

// WeightsFileName names weights file number, counted from 0, of count. Whole is the name that a single file would have.
func WeightsFileName(whole string, number, count int) string {
	if count == 1 {
		return whole
	}
	return format.NumberedName{Whole: strings.TrimSuffix(whole, ".safetensors") + ".safetensors", Number: number + 1, Count: count}.String()
}

// WholeName turns model-00001-of-00003.safetensors into model.safetensors, and leaves other names alone.
func WholeName(name string) string {
	if !strings.HasSuffix(name, ".safetensors") {
		return name
	}
	parsed, _ := format.ParseNumberedName(name)
	return parsed.Whole
}

// IsPickle reports whether a file is, or lists, weights as torch.save writes them.
func IsPickle(name string) bool {
	name = strings.TrimSuffix(path.Base(name), IndexSuffix)
	return slices.Contains([]string{".pt", ".pth", ".ckpt"}, path.Ext(name)) ||
		strings.Contains(name, "pytorch_model") && path.Ext(name) == ".bin"
}

func holdsWeights(name string) bool {
	return slices.Contains([]string{
		".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".gguf", ".h5", ".msgpack", ".ot", ".onnx", ".onnx_data",
		".tflite", ".mlmodel", ".nemo",
	}, path.Ext(strings.TrimSuffix(name, IndexSuffix)))
}

// SideFiles sorts the files of a folder, given as relative paths with slashes, into those to copy with the model,
// such as its tokenizer, and those to leave: other weights, and the subfolders that hold any.
// The files in own, which are the model itself, are in neither list.
func SideFiles(names, own []string) (side, left []string) {
	top := func(name string) string {
		if at := strings.IndexByte(name, '/'); at >= 0 {
			return name[:at+1]
		}
		return name
	}
	skipped, foreign := map[string]bool{}, map[string]bool{}
	for _, name := range own {
		skipped[name] = true
	}
	for _, name := range names {
		if !skipped[name] && holdsWeights(name) && !foreign[top(name)] {
			foreign[top(name)] = true
			left = append(left, top(name))
		}
	}
	for _, name := range names {
		if !skipped[name] && !foreign[top(name)] {
			side = append(side, name)
		}
	}
	return side, left
}

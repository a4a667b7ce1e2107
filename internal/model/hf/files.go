// Package hf describes Hugging Face model folders: which files make one up, its index and its
// config.json, and the layouts in which checkpoints keep quantized weights. It moves no tensor data.
package hf

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The names that transformers looks for.
const (
	ConfigName  = "config.json"
	WeightsName = "model.safetensors"
	IndexSuffix = ".index.json"
	IndexName   = WeightsName + IndexSuffix
)

var shardNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`-\d+-of-\d+\.safetensors$`) })

// ShardName names shard number, counted from 0, of count. Whole is the name of the unsharded file.
func ShardName(whole string, number, count int) string {
	if count == 1 {
		return whole
	}
	return fmt.Sprintf("%s-%05d-of-%05d.safetensors", strings.TrimSuffix(whole, ".safetensors"), number+1, count)
}

// WholeName turns model-00001-of-00003.safetensors into model.safetensors, and leaves other names alone.
func WholeName(name string) string {
	if !strings.Contains(name, "-of-") {
		return name
	}
	return shardNumber().ReplaceAllString(name, ".safetensors")
}

// IsPickle reports whether a file is, or lists, weights as torch.save writes them.
func IsPickle(name string) bool {
	name = strings.TrimSuffix(path.Base(name), IndexSuffix)
	return slices.Contains([]string{".pt", ".pth", ".ckpt"}, path.Ext(name)) || strings.Contains(name, "pytorch_model") && path.Ext(name) == ".bin"
}

func holdsWeights(name string) bool {
	return slices.Contains([]string{
		".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".gguf", ".h5", ".msgpack", ".ot", ".onnx", ".onnx_data", ".tflite", ".mlmodel", ".nemo",
	}, path.Ext(strings.TrimSuffix(name, IndexSuffix)))
}

// SideFiles sorts the files of a folder, named with slashes below it, into those that go along with the
// model, such as its tokenizer, and those that do not: other weights, and the folders that hold any.
// The model's own files are in neither list.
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
			foreign[top(name)], left = true, append(left, top(name))
		}
	}
	for _, name := range names {
		if !skipped[name] && !foreign[top(name)] {
			side = append(side, name)
		}
	}
	return side, left
}

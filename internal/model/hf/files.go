// Package hf holds what tproc knows about Hugging Face models: which files make up a folder, its index and config.json,
// the roles of layers, the quantization schemes, and the layouts in which checkpoints store quantized weights.
// It opens and writes no files.
package hf

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tproc/tproc/io/format"
)

// The names that loaders look for.
const (
	ConfigName        = "config.json"
	WeightsName       = "model.safetensors"
	IndexSuffix       = ".index.json"
	IndexName         = WeightsName + IndexSuffix
	PickleName        = "pytorch_model.bin"
	PickleIndexName   = PickleName + IndexSuffix
	PipelineIndexName = "model_index.json"
	ModulesName       = "modules.json"
	AdapterConfigName = "adapter_config.json"

	mistralSettingsName = "params.json"
)

const (
	safetensorsExtension = ".safetensors"
	pickleExtension      = ".bin"
)

// WeightsFileName names weights file number, counted from 0, of count. Whole is the name that a single file would have.
func WeightsFileName(whole string, number, count int) string {
	if count == 1 {
		return whole
	}
	whole = strings.TrimSuffix(whole, safetensorsExtension) + safetensorsExtension
	return format.NumberedName{Whole: whole, Number: number + 1, Count: count}.String()
}

// WholeName turns model-00001-of-00003.safetensors into model.safetensors, and leaves other names alone.
func WholeName(name string) string {
	if !strings.HasSuffix(name, safetensorsExtension) {
		return name
	}
	if parsed, isNumbered := format.ParseNumberedName(name); isNumbered {
		return parsed.Whole
	}
	// Older versions of diffusers put the variant after the numbers.
	stem, variant := cutVariant(name)
	if parsed, isNumbered := format.ParseNumberedName(stem + safetensorsExtension); isNumbered {
		return strings.TrimSuffix(parsed.Whole, safetensorsExtension) + variant + safetensorsExtension
	}
	return name
}

// unsharded is WholeName for weights of any extension. Pickles are numbered as safetensors are.
func unsharded(name string) string {
	extension := path.Ext(name)
	whole := WholeName(strings.TrimSuffix(name, extension) + safetensorsExtension)
	return strings.TrimSuffix(whole, safetensorsExtension) + extension
}

// IsShard reports whether a file is numbered as the shards of a model are.
func IsShard(name string) bool { return unsharded(name) != name }

// cutVariant turns model.fp16.safetensors into "model" and ".fp16".
func cutVariant(name string) (stem, variant string) {
	stem = strings.TrimSuffix(name, safetensorsExtension)
	variant = path.Ext(stem)
	return strings.TrimSuffix(stem, variant), variant
}

// cutIndex returns the name of the single file that an index stands for. The index of model.fp16.bin is
// model.bin.index.fp16.json, or model.bin.fp16.index.json in older versions of diffusers.
func cutIndex(name string) (whole string, isIndex bool) {
	if !strings.HasSuffix(name, ".json") {
		return name, false // spares most files of a large folder the pattern
	}
	if parts := variantIndex().FindStringSubmatch(name); parts != nil {
		stem, extension, variant := parts[1], parts[2], parts[3]+parts[4]
		return stem + variant + extension, true
	}
	return strings.CutSuffix(name, IndexSuffix)
}

var variantIndex = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(.*)(\.safetensors|\.bin)(?:\.index(\.[^./]+)|(\.[^./]+)\.index)\.json$`)
})

// IsIndex reports whether a file is named as the index of some shards.
func IsIndex(name string) bool {
	_, isIndex := cutIndex(name)
	return isIndex
}

// WholeOfIndex returns the name that the weights of an index would have as one file.
// It reports false unless the name is that of an index of safetensors.
func WholeOfIndex(name string) (whole string, isIndex bool) {
	whole, isIndex = cutIndex(name)
	return whole, isIndex && path.Ext(whole) == safetensorsExtension
}

// extensionOf returns that of a file, or for an index that of its shards.
func extensionOf(name string) string {
	whole, _ := cutIndex(name)
	return path.Ext(whole)
}

func isSafetensors(name string) bool { return extensionOf(name) == safetensorsExtension }

// IsPickle reports whether a file is, or lists, weights as torch.save writes them.
func IsPickle(name string) bool {
	extension := extensionOf(name)
	return slices.Contains([]string{".pt", ".pth", ".ckpt"}, extension) ||
		strings.Contains(path.Base(name), "pytorch_model") && extension == pickleExtension
}

// isExport reports whether a file is a model, or part of one, for a runtime other than PyTorch.
func isExport(name string) bool {
	base := path.Base(name)
	return strings.HasPrefix(base, "openvino_model") || strings.HasSuffix(base, ".onnx.data") || slices.Contains([]string{
		".gguf", ".h5", ".msgpack", ".ot", ".onnx", ".onnx_data", ".tflite", ".mlmodel", ".nemo",
	}, extensionOf(base))
}

func holdsWeights(name string) bool {
	return isSafetensors(name) || IsPickle(name) || isExport(name) || slices.Contains([]string{pickleExtension, ".distcp"}, extensionOf(name))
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

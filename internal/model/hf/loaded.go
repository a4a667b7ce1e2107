package hf

import (
	"path"
	"slices"
	"strings"
)

// templateFolder holds the chat templates that have names.
const templateFolder = "additional_chat_templates/"

// GenerationConfigName is the file that has a model's defaults for generate.
const GenerationConfigName = "generation_config.json"

// LoadedPatterns are globs that match, among others, every file for which AffectsLoading holds.
var LoadedPatterns = []string{"*", templateFolder + "*"}

// settingsFiles are those that a loader reads if it finds them beside the weights, apart from the tokenizer's.
var settingsFiles = append([]string{
	ConfigName, GenerationConfigName, AdapterConfigName, PipelineIndexName, "chat_template.json",
	"preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json", "audio_tokenizer_config.json",
	"quantize_config.json", "quant_config.json", "hf_quant_config.json",
}, sentenceSettings...)

// IsUsualFile reports whether a relative path is that of a settings file, or of the weights or index of a model.
// Whole is the name that the weights have if they are a single file, such as model.safetensors.
func IsUsualFile(name, whole string) bool {
	return slices.Contains(settingsFiles, name) || IsTokenizerFile(name) || isWeights(name, whole)
}

// IsText reports whether a name is that of a model's code, licence or description.
func IsText(name string) bool {
	return slices.Contains([]string{".py", ".md", ".txt", ".jinja"}, path.Ext(name)) ||
		slices.Contains([]string{"LICENSE", "NOTICE"}, name)
}

func isWeights(name, whole string) bool {
	indexed, isIndex := cutIndex(name)
	return WholeName(name) == whole || isIndex && indexed == whole
}

// IsSought reports whether some loader looks for a file of this relative path: as a setting, or as weights of any variant.
// Pickles do not count, since loaders prefer safetensors.
func IsSought(name string) bool {
	return IsUsualFile(name, WeightsName) || path.Dir(name) == "." && LoaderOf(name) != nil && isSafetensors(name)
}

// IsEntry reports whether a loader may start to read weights from a file: an index, or safetensors that are no shard.
func IsEntry(name string) bool { return isSafetensors(name) && WholeName(name) == name }

// IsGate reports whether nothing loads from a folder that has lost this file.
func IsGate(name string) bool {
	return slices.Contains([]string{ConfigName, AdapterConfigName, PipelineIndexName}, path.Base(name))
}

// AffectsLoading reports whether a stray file in a model folder would be loaded along with the model, or instead of it.
func AffectsLoading(name, whole string, indexed bool) bool {
	isVariant := strings.HasPrefix(whole, "model.") // such as model.fp16.safetensors, which is loaded by its name
	switch {
	case IsUsualFile(name, whole):
		return true
	case !isVariant && isWeights(name, WeightsName):
		return true
	}
	// Without an index, vLLM loads every such file.
	return !indexed && path.Dir(name) == "." && path.Ext(name) == safetensorsExtension
}

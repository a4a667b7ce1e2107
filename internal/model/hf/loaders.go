package hf

import (
	"bytes"
	"path"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
)

// Loader is the code that loads one set of weights, and what it asks of their files.
type Loader struct {
	Name string
	// stem starts the names of its weights files, and pickleStem those that torch.save wrote.
	stem, pickleStem string
	// Settings names the file beside the weights without which they do not load.
	Settings string

	// ReadsConfig is set if config.json says how the weights are stored, and so must follow the stages.
	ReadsConfig bool
	// readsType is set if the config may gain a dtype. Diffusers warns of a key that it does not know.
	readsType bool
	// widensFloat8 is set if it loads plain float8 weights into a wider type, as a way to store a model in less space.
	widensFloat8 bool
	// ReadsShards is set if the weights may be cut into several files with an index.
	ReadsShards bool
	// prefersIndex is set if the shards are loaded even when the weights are there as one file too.
	prefersIndex bool

	Schemes SchemeRule
}

// SchemeRule says what a quantization scheme does with the weights of a loader.
type SchemeRule int

// Only transformers loads the layout of a scheme.
const (
	SchemeApplies    SchemeRule = iota
	SchemePassesOver            // the weights are an addition to a model, and stay plain
	SchemeRefused               // the weights are the model, so leaving them plain is not what the user meant
)

// The loaders.
var (
	Transformers = &Loader{
		Name: "transformers", stem: "model", pickleStem: "pytorch_model", Settings: ConfigName,
		ReadsConfig: true, readsType: true, ReadsShards: true,
	}
	Diffusers = &Loader{
		Name: "diffusers", stem: "diffusion_pytorch_model", pickleStem: "diffusion_pytorch_model", Settings: ConfigName,
		ReadsConfig: true, widensFloat8: true, ReadsShards: true, prefersIndex: true, Schemes: SchemeRefused,
	}
	PEFT = &Loader{Name: "PEFT", stem: "adapter_model", pickleStem: "adapter_model", Settings: AdapterConfigName, Schemes: SchemeRefused}

	// Mistral is that company's own layout, which vLLM reads too.
	Mistral = &Loader{Name: "mistral-inference", stem: "consolidated", Settings: mistralSettingsName, Schemes: SchemeRefused}

	// sentenceModule is one such as Dense. It has the file names of transformers, but passes each key of its config to a constructor.
	sentenceModule = &Loader{Name: "sentence-transformers", Schemes: SchemePassesOver}
	// standalone is for weights that are loaded by their path, such as a whole pipeline in one file.
	standalone = &Loader{Name: "the loader of a single-file checkpoint", Schemes: SchemePassesOver}
)

// LoaderOf returns the loader that looks for a file of this name, or nil if none does.
// The file may be safetensors or a pickle, and a variant, a shard or an index.
func LoaderOf(name string) *Loader {
	base, _ := cutIndex(path.Base(name))
	extension := path.Ext(base)
	stem, _ := cutVariant(strings.TrimSuffix(unsharded(base), extension))
	for _, l := range []*Loader{Transformers, Diffusers, PEFT, Mistral} {
		if stem == l.stem && extension == safetensorsExtension || stem != "" && stem == l.pickleStem && extension == pickleExtension {
			return l
		}
	}
	return nil
}

// readable takes out of an updated config what the loader would not know. Read is the config before the update.
func (l *Loader) readable(read, updated *Config) (*Config, error) {
	if l.readsType {
		return updated, nil
	}
	before, after := read.keys(), updated.keys()
	if before.Find("dtype") >= 0 || after.Find("dtype") < 0 {
		return updated, nil
	}
	after = after.Without("dtype")
	if bytes.Equal(pyjson.Encode(before), pyjson.Encode(after)) {
		return read, nil
	}
	return ParseConfig(after.Text())
}

// QuantizeAlike reports whether two configs say the same about quantization.
func QuantizeAlike(a, b *Config) bool {
	return bytes.Equal(pyjson.Encode(a.quantization()), pyjson.Encode(b.quantization()))
}

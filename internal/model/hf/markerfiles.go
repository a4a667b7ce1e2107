package hf

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
)

// markerFile is a file beside config.json that says how a model is quantized.
type markerFile struct {
	name string
	// keys are those that say so, in a file that has other settings too. Without keys, the whole file does.
	keys []string
	// isDecoded reports whether the file describes a layout that tproc decodes. It is nil if it never does.
	isDecoded func(root pyjson.Object) bool
}

var markerFiles = []markerFile{
	{name: "hf_quant_config.json", isDecoded: isModelOptFP8},
	{name: mistralSettingsName, keys: []string{"quantization", quantizationKey}, isDecoded: isMistralFP8},
	{name: "quantize_config.json"},     // GPTQ
	{name: "quant_config.json"},        // AWQ
	{name: "quantization_config.json"}, // several tools
	{name: "quantization_map.json"},    // quanto
}

func isModelOptFP8(root pyjson.Object) bool {
	algorithm := pyjson.Get[string](pyjson.Get[pyjson.Object](root, "quantization"), "quant_algo")
	return algorithm == "FP8" || algorithm == "FP8_PER_CHANNEL_PER_TOKEN"
}

// isMistralFP8 takes only blocks of the usual size, since Recognize has to tell their size from the shapes.
func isMistralFP8(root pyjson.Object) bool {
	isUnusual := func(side int64) bool { return side != 0 && side != usualBlock }
	if q := pyjson.Get[pyjson.Object](root, "quantization"); len(q) > 0 {
		sides := []int64{pyjson.Get[int64](q, "block_size_out"), pyjson.Get[int64](q, "block_size_in")}
		return pyjson.Get[string](q, "qformat_weight") == "fp8_e4m3" && !slices.ContainsFunc(sides, isUnusual)
	}
	config := &Config{root: root}
	hasUnusualBlock := func(a arguments) bool { return isUnusual(a.Group) || slices.ContainsFunc(a.Block, isUnusual) }
	return undecodedLayout(config) == "" && !slices.ContainsFunc(config.weights(), hasUnusualBlock)
}

// MarkerFiles are the files of a model's folder, other than its config, that call its weights quantized.
type MarkerFiles []foundMarker

type foundMarker struct {
	markerFile
	root pyjson.Object
}

// ReadMarkerFiles finds the marker files of a model, and is called before Recognize. If one describes a layout that tproc
// does not decode, it marks the tensors as copy-only. Read gives the text of a file in the folder, or fs.ErrNotExist.
func ReadMarkerFiles(file *format.File, config *Config, read func(name string) ([]byte, error)) (found MarkerFiles, err error) {
	if !slices.ContainsFunc(file.Tensors, mayBeCodes) {
		return nil, nil
	}
	for _, m := range markerFiles {
		text, err := read(m.name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		root, err := pyjson.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("%s is damaged: %w; download it again", m.name, err)
		}
		isSet := func(key string) bool { return len(pyjson.Get[pyjson.Object](root, key)) > 0 }
		if m.keys != nil && !slices.ContainsFunc(m.keys, isSet) {
			continue
		}
		found = append(found, foundMarker{m, root})
		// A loader goes by the config, if that names a layout.
		if config.method() == "" && (m.isDecoded == nil || !m.isDecoded(root)) {
			markAllCopyOnly(file.Tensors, unknownLayout("the one in "+m.name))
		}
	}
	return found, nil
}

// Update gives the new text of each marker file that the stages have made false, or nil for one that is to be left out.
// It refuses a model whose markers cannot be made true. Its arguments are those of UpdateMetadata.
func (found MarkerFiles) Update(before []*format.Tensor, after []*lazy.Tensor, out *format.Format) (map[string][]byte, error) {
	const advice = "or write to a .safetensors file"
	if flags := FalseFlags(before, after, out); len(flags) > 0 {
		return nil, fmt.Errorf("tensor %q would say that plain weights have scales; leave it out with tensors, %s", flags[0].Name, advice)
	}
	stays := func(t *lazy.Tensor) bool { return staysCodes(t, out) }
	left := slices.IndexFunc(after, func(t *lazy.Tensor) bool { return OriginOf(t.Native).Stored != nil && !stays(t) })
	if len(found) == 0 || left < 0 {
		return nil, nil
	}
	if kept := slices.IndexFunc(after, stays); kept >= 0 {
		return nil, fmt.Errorf("%s would still call tensor %q quantized, and is needed for %q; dequantize all of them, %s",
			found[0].name, after[left].Name, after[kept].Name, advice)
	}
	texts := map[string][]byte{}
	for _, m := range found {
		texts[m.name] = m.withoutQuantization()
	}
	return texts, nil
}

// withoutQuantization gives the text of the file's other settings, or nil if it is only a marker.
func (m foundMarker) withoutQuantization() []byte {
	if m.keys == nil {
		return nil
	}
	root := m.root
	for _, key := range m.keys {
		root = root.Without(key)
	}
	return root.Text()
}

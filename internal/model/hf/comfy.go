package hf

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// ComfyUI has three ways to say that weights are quantized.
const (
	// comfyMarker is the suffix of a tensor whose bytes are JSON, and give the format of one layer.
	comfyMarker = ".comfy_quant"
	// layerListKey is the key in a file's metadata that has the same JSON for all layers.
	layerListKey = "_quantization_metadata"
	// scaledFP8Flag ends the name of a tensor whose presence says that the layers under the same prefix have scales.
	scaledFP8Flag = "scaled_fp8"
)

// flagPrefix gives the start of the names that a scaledFP8Flag speaks for, and reports whether name is that of one.
func flagPrefix(name string) (prefix string, isFlag bool) {
	prefix, isFlag = strings.CutSuffix(name, scaledFP8Flag)
	return prefix, isFlag && (prefix == "" || strings.HasSuffix(prefix, "."))
}

func isScaledFP8Flag(t *format.Tensor) bool {
	_, isFlag := flagPrefix(t.Name)
	return isFlag
}

// comfyFormats are those in which a value is its code times its scale, with the type of their codes.
var comfyFormats = map[string]tensor.Type{
	"float8_e4m3fn":   tensor.Float8E4M3,
	"float8_e5m2":     tensor.Float8E5M2,
	"int8_tensorwise": tensor.Int8,
}

// markUnmarked is for one of several weights files. If some layers have markers, the others' may be in another file.
func (r *recognizer) markUnmarked(tensors []*format.Tensor) {
	isMarker := func(t *format.Tensor) bool { return strings.HasSuffix(t.Name, comfyMarker) }
	if !r.partial || !slices.ContainsFunc(tensors, isMarker) {
		return
	}
	for _, t := range tensors {
		if c := r.owners[t]; c != nil && c.find(comfyMarker) == nil {
			r.refuse(t, r.apartFrom("marker"))
		}
	}
}

// undecodedComfyFormat names what ComfyUI's markers say about a candidate, if tproc cannot decode that.
func (r *recognizer) undecodedComfyFormat(c *candidate) (string, error) {
	const mostMarkerBytes = 4096
	marker := c.find(comfyMarker)
	if key, listed := r.layers.keyOf(ModuleOf(c.name)); listed {
		if unknown := undecodedSettings(r.layers.settings[key], c); unknown != "" {
			return unknown, nil
		}
	} else if r.layers != nil && marker == nil {
		return "codes that " + layerListKey + " does not list", nil
	}
	if marker == nil {
		return "", nil
	}
	if marker.Type != tensor.Uint8 || marker.Bytes() > mostMarkerBytes || marker.Data.Strides != nil {
		return unreadableSettings, nil
	}
	text := make([]byte, marker.Bytes())
	if err := format.ReadFull(marker.Data.Source, text, marker.Data.Offset, "its marker"); err != nil {
		return "", err
	}
	return undecodedSettings(text, c), nil
}

const unreadableSettings = "ComfyUI's, with a marker that cannot be read"

// undecodedSettings is undecodedComfyFormat for the JSON of one layer.
// Any setting that is not known to be harmless counts, since one such as convrot changes every value.
func undecodedSettings(text []byte, c *candidate) string {
	var settings pyjson.Object
	if json.Unmarshal(text, &settings) != nil {
		return unreadableSettings
	}
	name := pyjson.Get[string](settings, "format")
	what := fmt.Sprintf("ComfyUI's format %.40q", name)
	code, known := comfyFormats[name]
	if !known {
		return what
	}
	for _, m := range settings {
		switch {
		case m.Key == "format", m.Key == "full_precision_matrix_mult":
		case m.Key == "convrot" && string(m.Value) == "false":
		case m.Key == "convrot_groupsize": // it means nothing without convrot
		default:
			return fmt.Sprintf("%s with %.40q", what, m.Key)
		}
	}
	codes, scale := c.codes(), c.find(c.layout.scale)
	byRow := code == tensor.Int8 && len(codes.Shape) == 2 && scale.Shape.Equal(tensor.Shape{codes.Shape[0], 1})
	if codes.Type != code || scale.Shape.Count() != 1 && !byRow {
		return fmt.Sprintf("%s as %v codes with scales of shape %v", what, codes.Type, scale.Shape)
	}
	return ""
}

// layerList is the value of layerListKey. A nil list has no layers.
type layerList struct {
	root     pyjson.Object
	layers   pyjson.Object
	settings map[string]json.RawMessage // the layers again, by key
}

// listing ties codes to their entry in a layerList, so that the entry can follow them.
type listing struct {
	key    string
	module string // as it was read
}

// layerListOf gives nil if the metadata has no list, or one that cannot be read.
func layerListOf(metadata []format.Pair) *layerList {
	at := slices.IndexFunc(metadata, func(pair format.Pair) bool { return pair.Key == layerListKey })
	if at < 0 {
		return nil
	}
	root, err := pyjson.Parse([]byte(metadata[at].Value))
	if err != nil {
		return nil
	}
	list := &layerList{root: root, layers: pyjson.Get[pyjson.Object](root, "layers"), settings: map[string]json.RawMessage{}}
	if len(list.layers) == 0 {
		return nil
	}
	for _, m := range list.layers {
		list.settings[m.Key] = m.Value
	}
	return list
}

// keyOf finds a module's entry. The key may lack a prefix, such as model.diffusion_model, that ComfyUI strips from names.
func (l *layerList) keyOf(module string) (key string, listed bool) {
	for more := l != nil; more; _, module, more = strings.Cut(module, ".") {
		if _, listed := l.settings[module]; listed {
			return module, true
		}
	}
	return "", false
}

// link gives a listing to each weight that is codes and has an entry.
func (l *layerList) link(tensors []*format.Tensor) {
	for _, t := range tensors {
		module := ModuleOf(t.Name)
		if key, listed := l.keyOf(module); listed && isModuleWeight(t) && wasCodes(t) {
			origin := OriginOf(t.Native)
			origin.listed = &listing{key: key, module: module}
			t.Native = &origin
		}
	}
}

// updated gives the text of the list for an output, and reports whether it differs from the input's.
// Modules has the present name of the module of each entry whose codes are written as they were read.
func (l *layerList) updated(before []*format.Tensor, modules map[listing]string) (text string, changed bool) {
	keys := map[string][]string{} // what becomes of each key that has a tensor
	for _, t := range before {
		listed := OriginOf(t.Native).listed
		if listed == nil {
			continue
		}
		now := keys[listed.key]
		if module, kept := modules[*listed]; module == listed.module {
			now = append(now, listed.key)
		} else if kept {
			now = append(now, module)
		}
		keys[listed.key] = slices.Compact(now)
	}
	var layers pyjson.Object
	for _, m := range l.layers {
		now, hasTensor := keys[m.Key]
		if !hasTensor {
			now = []string{m.Key} // its codes may be in another file
		}
		changed = changed || !slices.Equal(now, []string{m.Key})
		for _, key := range now {
			layers = append(layers, pyjson.Member{Key: key, Value: m.Value})
		}
	}
	return string(pyjson.Encode(l.root.With("layers", pyjson.Encode(layers)))), changed
}

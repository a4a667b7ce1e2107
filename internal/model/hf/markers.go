package hf

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
)

// A marker is what tells a loader that weights are quantized. This file handles those that speak for a whole weights file:
// it refuses the codes under a marker that tproc cannot read, and keeps the markers of an output true.

// isMarkerKey reports whether a key of a file's metadata is about quantization.
// The keys with dots that come from GGUF are not: they describe blocks, which no safetensors file holds.
func isMarkerKey(key string) bool {
	if strings.HasPrefix(key, "general.") || strings.HasPrefix(key, "quantize.") {
		return false
	}
	return slices.ContainsFunc(words(key), func(word string) bool { return word == "quant" || strings.HasPrefix(word, "quantiz") })
}

// markUnknownMetadata marks as copy-only the weights that a file's metadata may describe in a way that tproc does not know.
func (r *recognizer) markUnknownMetadata(file *format.File) {
	unknown := slices.IndexFunc(file.Metadata, func(pair format.Pair) bool {
		if pair.Key == layerListKey {
			return r.layers == nil
		}
		return isMarkerKey(pair.Key) && !r.declared // a loader goes by the config
	})
	if unknown < 0 && r.layers == nil {
		return
	}
	for _, t := range file.Tensors {
		if !isWeightCodes(t) {
			continue
		}
		if unknown >= 0 {
			r.refuse(t, unknownLayout(fmt.Sprintf("%v codes in a file with the metadata %.40q", t.Type, file.Metadata[unknown].Key)))
		} else if _, listed := r.layers.keyOf(ModuleOf(t.Name)); listed && r.isFree(t) {
			r.refuse(t, r.apartFrom("scales"))
		}
	}
}

// wasCodes reports whether Recognize found t to be in a checkpoint layout, known or not.
func wasCodes(t *format.Tensor) bool {
	origin := OriginOf(t.Native)
	return origin.Stored != nil || origin.CopyOnly != ""
}

// staysCodes reports whether t was read in a checkpoint layout, and is written in it.
func staysCodes(t *lazy.Tensor, out *format.Format) bool {
	layout := t.Checkpoint()
	return t.CopyOnly != "" || out.Checkpoints && layout != nil && !layout.New
}

// becomesCodes reports whether a stage has left t in a type for which a reader would consult the markers.
func becomesCodes(t *lazy.Tensor) bool {
	return t.Checkpoint() != nil || t.Quant == nil && isWeightCodes(&format.Tensor{Name: t.Name, Type: t.Type(), Shape: t.Shape()})
}

// UpdateMetadata gives the metadata of a weights file, with markers that are true after the stages.
// Before holds all the model's tensors as they were read, and after as they will be written in the format out.
func UpdateMetadata(metadata []format.Pair, before []*format.Tensor, after []*lazy.Tensor, out *format.Format) []format.Pair {
	isMarker := func(pair format.Pair) bool { return isMarkerKey(pair.Key) }
	if !slices.ContainsFunc(metadata, isMarker) {
		return metadata
	}
	metadata = slices.Clone(metadata)
	if !slices.ContainsFunc(after, func(t *lazy.Tensor) bool { return staysCodes(t, out) }) {
		isNew := slices.ContainsFunc(after, becomesCodes) && !slices.ContainsFunc(before, isWeightCodes)
		if isNew || slices.ContainsFunc(before, wasCodes) {
			return slices.DeleteFunc(metadata, isMarker)
		}
		return metadata
	}
	list := layerListOf(metadata)
	if list == nil {
		return metadata
	}
	modules := map[listing]string{}
	for _, t := range after {
		if listed := OriginOf(t.Native).listed; listed != nil && staysCodes(t, out) {
			modules[*listed] = ModuleOf(t.Name)
		}
	}
	if text, changed := list.updated(before, modules); changed {
		at := slices.IndexFunc(metadata, func(pair format.Pair) bool { return pair.Key == layerListKey })
		metadata[at].Value = text
	}
	return metadata
}

// CheckFlags refuses to write codes without the tensor that tells their loader that they have scales.
// Its arguments are those of UpdateMetadata.
func CheckFlags(before []*format.Tensor, after []*lazy.Tensor, out *format.Format) error {
	flag := slices.IndexFunc(before, isScaledFP8Flag)
	isFlag := func(t *lazy.Tensor) bool { return isScaledFP8Flag(&format.Tensor{Name: t.Name}) }
	if flag < 0 || slices.ContainsFunc(after, isFlag) || !slices.ContainsFunc(after, func(t *lazy.Tensor) bool { return staysCodes(t, out) }) {
		return nil
	}
	return fmt.Errorf("tensor %q says that the weights have scales, and would be left out; keep it too, or dequantize", before[flag].Name)
}

// FalseFlags lists the tensors that only say that others have scales, and would be false after the stages.
// Its arguments are those of UpdateMetadata.
func FalseFlags(before []*format.Tensor, after []*lazy.Tensor, out *format.Format) (flags []*lazy.Tensor) {
	if !slices.ContainsFunc(before, wasCodes) {
		return nil
	}
	for _, flag := range after {
		prefix, isFlag := flagPrefix(flag.Name)
		hasScales := func(t *lazy.Tensor) bool { return strings.HasPrefix(t.Name, prefix) && staysCodes(t, out) }
		if isFlag && !slices.ContainsFunc(after, hasScales) {
			flags = append(flags, flag)
		}
	}
	return flags
}

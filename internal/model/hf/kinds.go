package hf

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/pyjson"
)

// Kind is a kind of folder that may hold several sets of weights, unlike the folder of a plain transformers model.
type Kind struct {
	// Marker names the file at the top that a folder of this kind has.
	Marker string
	// Yields is set if a plain transformers model in the same folder goes first.
	Yields bool
	// loader, if set, is one whose weights lie beside the marker.
	loader *Loader
	// pickled is set if those are transformers' pickles.
	pickled bool
	// components, if set, reads from the marker which subfolders are loaded. It reports false for JSON of another shape.
	components func(marker []byte) (folders []string, isMarker bool)
}

// Kinds are tried in order.
var Kinds = []Kind{
	{Marker: PipelineIndexName, components: pipelineComponents},
	{Marker: ModulesName, components: moduleFolders},
	{Marker: AdapterConfigName, loader: PEFT},
	{Marker: ConfigName, Yields: true, loader: Diffusers},
	{Marker: ConfigName, Yields: true, loader: Transformers}, // with only variants, such as model.fp16.safetensors
	{Marker: mistralSettingsName, Yields: true, loader: Mistral},
}

// PickledVariants is a transformers model that has only pickles, and none under the usual names. It is tried last.
var PickledVariants = Kind{Marker: ConfigName, loader: Transformers, pickled: true}

// Survey sorts the files of a folder that has the kind's marker. It returns nil if the folder is of another kind after all.
func (k Kind) Survey(l Listing) (*Contents, error) {
	if !slices.ContainsFunc(l.Names, k.hasWeightsIn) {
		return nil, nil
	}
	if k.components == nil {
		return l.Survey(nil)
	}
	marker, err := l.Read(k.Marker)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(marker, new(json.RawMessage)); err != nil {
		return nil, errs.InFile(l.Path+k.Marker, fmt.Errorf("the file is damaged: %w", err))
	}
	components, isMarker := k.components(marker)
	if !isMarker {
		return nil, nil
	}
	return l.Survey(components)
}

// hasWeightsIn reports whether a file is weights that a folder of this kind would have.
func (k Kind) hasWeightsIn(name string) bool {
	switch {
	case k.loader == nil:
		return isSafetensors(name) || LoaderOf(name) != nil
	case k.loader == Transformers && isSafetensors(name) == k.pickled:
		return false
	}
	return LoaderOf(name) == k.loader && !strings.Contains(name, "/")
}

// pipelineComponents reads model_index.json, in which a component has a library and a class, or two nulls if it is not used.
func pipelineComponents(marker []byte) (folders []string, isMarker bool) {
	index, err := pyjson.Parse(marker)
	for _, m := range index {
		if class := pyjson.Get[[]string](index, m.Key); len(class) == 2 && class[0] != "" && !strings.HasPrefix(m.Key, "_") {
			folders = append(folders, m.Key+"/")
		}
	}
	return folders, err == nil && index.Find("_class_name") >= 0
}

// moduleFolders reads modules.json, which lists the modules of a sentence-transformers model.
func moduleFolders(marker []byte) (folders []string, isMarker bool) {
	var modules []struct{ Path, Type *string }
	if json.Unmarshal(marker, &modules) != nil {
		return nil, false
	}
	for _, m := range modules {
		if m.Path == nil || m.Type == nil {
			return nil, false
		}
		folders = append(folders, strings.TrimPrefix(path.Clean(*m.Path)+"/", "./"))
	}
	return folders, len(folders) > 0
}

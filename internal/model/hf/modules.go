package hf

import (
	"path"
	"slices"
)

// sentenceSettings are the files at the top of a sentence-transformers folder that say how it computes its embeddings.
var sentenceSettings = []string{ModulesName, "sentence_bert_config.json", "config_sentence_transformers.json"}

// ModuleFiles picks the files of a sentence-transformers folder that are not its transformer's. Marker is its modules.json.
func ModuleFiles(marker []byte, names []string) (settings, weights []string) {
	folders, _ := moduleFolders(marker)
	for _, name := range names {
		folder, _ := path.Split(name)
		isOfModule := folder != "" && slices.Contains(folders, folder)
		switch {
		case isOfModule && LoaderOf(name) != nil:
			weights = append(weights, name)
		case isOfModule || slices.Contains(sentenceSettings, name):
			settings = append(settings, name)
		}
	}
	return settings, weights
}

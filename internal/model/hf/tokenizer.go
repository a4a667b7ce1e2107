package hf

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/store"
)

const (
	tokenizerName       = "tokenizer.json"
	tokenizerConfigName = "tokenizer_config.json"
)

var (
	// vocabularyFiles hold the tokens in the forms that came before tokenizer.json.
	vocabularyFiles = []string{
		"tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model", "tekken.json", "vocab.json", "vocab.txt", "merges.txt",
	}
	// tokenizerSettings overrule what the tokenizer's config says.
	tokenizerSettings = []string{"special_tokens_map.json", "added_tokens.json", "chat_template.jinja"}
)

// IsTokenizerFile reports whether a path below a model's folder belongs to its tokenizer or its chat templates.
func IsTokenizerFile(name string) bool {
	return name == tokenizerName || name == tokenizerConfigName || slices.Contains(vocabularyFiles, name) || isTokenizerSetting(name)
}

func isTokenizerSetting(name string) bool {
	return slices.Contains(tokenizerSettings, name) || strings.HasPrefix(name, templateFolder)
}

// Tokenizer gives the files that amendments have put in the place of the model's tokenizer, by name.
func (m *Model) Tokenizer() map[string]store.OpenInput {
	for _, a := range slices.Backward(m.amendments) {
		if len(a.Tokenizer) > 0 {
			return a.Tokenizer
		}
	}
	return nil
}

// IsSuperseded reports whether a file of a model's folder must give way to a new tokenizer, since it would be loaded with it.
func IsSuperseded(name string, tokenizer map[string]store.OpenInput) bool {
	has := func(name string) bool { return tokenizer[name] != nil }
	return has(name) ||
		isTokenizerSetting(name) && has(tokenizerConfigName) ||
		name == tokenizerName && slices.ContainsFunc(vocabularyFiles, has)
}

func checkSameTokenizer(earlier, later map[string]store.OpenInput) error {
	sameSize := func(a, b store.OpenInput) bool { return a.Entry().Size == b.Entry().Size }
	if len(earlier) == 0 || len(later) == 0 || maps.EqualFunc(earlier, later, sameSize) {
		return nil
	}
	return errors.New("it comes with another tokenizer than an earlier adapter; give tokenizer: false to the lora whose tokenizer you do not want")
}

package hf

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
)

const (
	tokenizerName       = "tokenizer.json"
	tokenizerConfigName = "tokenizer_config.json"
	addedTokensName     = "added_tokens.json"
	templateName        = "chat_template.jinja"
)

var (
	// vocabularyFiles hold the tokens in the forms that came before tokenizer.json.
	vocabularyFiles = []string{
		"tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model", "tekken.json", "vocab.json", "vocab.txt", "merges.txt",
	}
	// tokenizerSettings overrule what the tokenizer's config says.
	tokenizerSettings = []string{"special_tokens_map.json", addedTokensName, templateName}
)

// IsTokenizerFile reports whether a path below a model's folder belongs to its tokenizer or its chat templates.
func IsTokenizerFile(name string) bool {
	return name == tokenizerName || name == tokenizerConfigName || slices.Contains(vocabularyFiles, name) || isTokenizerSetting(name)
}

func isTokenizerSetting(name string) bool {
	return slices.Contains(tokenizerSettings, name) || strings.HasPrefix(name, templateFolder)
}

// IsSuperseded reports whether a file of a model's folder must give way to a new tokenizer, since it would be loaded with it.
func IsSuperseded(name string, tokenizer Files) bool {
	has := func(name string) bool { return tokenizer[name] != nil }
	return has(name) ||
		isTokenizerSetting(name) && has(tokenizerConfigName) ||
		name == tokenizerName && slices.ContainsFunc(vocabularyFiles, has)
}

// HasChatTemplate reports whether a tokenizer has a chat template, in a file of its own or in its config.
func HasChatTemplate(tokenizer Files) bool {
	if tokenizer[templateName] != nil {
		return true
	}
	config := json.NewDecoder(tokenizer.reader(tokenizerConfigName))
	for key, err := range format.JSONKeys(config, false) {
		var value json.RawMessage
		if err != nil || config.Decode(&value) != nil {
			return false
		}
		if key == "chat_template" {
			return string(value) != "null"
		}
	}
	return false
}

package job

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/tproc/tproc/internal/errs"
)

// checkConfig refuses an Output.Config that is not one JSON object, or that repeats a key.
func checkConfig(config json.RawMessage) error {
	if config == nil {
		return nil
	}
	isObject := bytes.HasPrefix(bytes.TrimSpace(config), []byte("{"))
	if !isObject || !json.Valid(config) || !utf8.Valid(config) {
		return errs.Invalidf(`config takes one JSON object, such as {"vocab_size": 500}, not %.80q`, []byte(config))
	}
	tokens := json.NewDecoder(bytes.NewReader(config))
	tokens.UseNumber()
	return checkKeys(tokens)
}

// checkKeys reads the next value of valid JSON, and refuses an object in it that repeats a key.
func checkKeys(tokens *json.Decoder) error {
	first, err := tokens.Token()
	opening, isNested := first.(json.Delim)
	if err != nil || !isNested {
		return err
	}
	seen := map[json.Token]bool{}
	for tokens.More() {
		if opening == '{' {
			key, err := tokens.Token()
			if err != nil {
				return err
			}
			if seen[key] {
				return errs.Invalidf("config repeats the key %q; keep one", key)
			}
			seen[key] = true
		}
		if err := checkKeys(tokens); err != nil {
			return err
		}
	}
	_, err = tokens.Token()
	return err
}

package format

import (
	"encoding/json"
	"errors"
	"iter"
)

// JSONKeys reads a JSON object, and yields its keys in order. The loop's body must read each key's value from the decoder.
// If nullable is set, null counts as an empty object. Nothing follows an error.
func JSONKeys(decoder *json.Decoder, nullable bool) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		token, err := decoder.Token()
		if err == nil && token == nil && nullable {
			return
		}
		if err == nil && token != json.Delim('{') {
			err = errors.New("expected a JSON object")
		}
		for err == nil {
			token, err = decoder.Token()
			key, isKey := token.(string) // the decoder allows only a key or the closing brace here
			if err == nil && (!isKey || !yield(key, nil)) {
				return
			}
		}
		yield("", err)
	}
}

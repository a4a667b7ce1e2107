package hf

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"sync"

	"github.com/tproc/tproc/io/format"
)

// object is a JSON object that keeps the order of its keys and the spelling of its values.
type object []member

type member struct {
	key   string
	value json.RawMessage
}

// UnmarshalJSON reads null as an empty object. Of a repeated key the last value counts, as in Python.
func (o *object) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	places := map[string]int{}
	*o = nil
	for key, err := range format.JSONKeys(decoder, true) {
		if err != nil {
			return err
		}
		if _, repeated := places[key]; !repeated {
			places[key] = len(*o)
			*o = append(*o, member{key: key})
		}
		if err := decoder.Decode(&(*o)[places[key]].value); err != nil {
			return err
		}
	}
	return nil
}

// MarshalJSON writes the members in order.
func (o object) MarshalJSON() ([]byte, error) {
	text := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, encode(m.key)...), ':'), m.value...)
	}
	return append(text, '}'), nil
}

func (o object) find(key string) int {
	return slices.IndexFunc(o, func(m member) bool { return m.key == key })
}

// get gives the zero value for a key that is missing or holds another type.
func get[T any](o object, key string) (value T) {
	if at := o.find(key); at >= 0 {
		_ = json.Unmarshal(o[at].value, &value)
	}
	return value
}

// with gives a copy in which the key has a new value, in its old place or else last.
func (o object) with(key string, value json.RawMessage) object {
	o = slices.Clone(o)
	if at := o.find(key); at >= 0 {
		o[at].value = value
		return o
	}
	return append(o, member{key, value})
}

func (o object) without(key string) object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool { return m.key == key })
}

func encode[T any](value T) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // strings, numbers and valid JSON always encode
	return bytes.TrimSpace(text.Bytes())
}

// Python writes Infinity and NaN, which JSON lacks. In memory they become strings with this prefix.
const pythonMark = `"\u0000python:`

var (
	pythonNumbers = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`) })
	markedNumbers = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(regexp.QuoteMeta(pythonMark) + `(-?Infinity|NaN)"`)
	})
)

// parsePython reads a file that Python's json module wrote.
func parsePython(text []byte) (o object, err error) {
	if !json.Valid(text) {
		text = pythonNumbers().ReplaceAllFunc(text, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return []byte(pythonMark + string(token) + `"`)
		})
	}
	err = json.Unmarshal(text, &o)
	return o, err
}

// python gives the text of a file, indented as transformers does it.
func (o object) python() []byte {
	var text bytes.Buffer
	compact, _ := o.MarshalJSON()
	_ = json.Indent(&text, compact, "", "  ") // its members are valid
	text.WriteByte('\n')
	if bytes.Contains(compact, []byte(pythonMark)) {
		return markedNumbers().ReplaceAll(text.Bytes(), []byte("$1"))
	}
	return text.Bytes()
}

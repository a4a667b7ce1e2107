// Package pyjson edits JSON files that Python wrote, and changes nothing in them that it was not asked to.
package pyjson

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tproc/tproc/io/format"
)

// Object is a JSON object that keeps the order of its keys and the spelling of its values.
type Object []Member

// Member is one key of an Object.
type Member struct {
	Key   string
	Value json.RawMessage
}

// UnmarshalJSON reads null as an empty object. Of a repeated key the last value counts, as in Python.
func (o *Object) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	places := map[string]int{}
	*o = nil
	for key, err := range format.JSONKeys(decoder, true) {
		if err != nil {
			return err
		}
		if _, repeated := places[key]; !repeated {
			places[key] = len(*o)
			*o = append(*o, Member{Key: key})
		}
		if err := decoder.Decode(&(*o)[places[key]].Value); err != nil {
			return err
		}
	}
	return nil
}

// MarshalJSON writes the members in order.
func (o Object) MarshalJSON() ([]byte, error) {
	text := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, Encode(m.Key)...), ':'), m.Value...)
	}
	return append(text, '}'), nil
}

// Find gives the position of a key, or -1.
func (o Object) Find(key string) int {
	return slices.IndexFunc(o, func(m Member) bool { return m.Key == key })
}

// Keys lists them in order.
func (o Object) Keys() (keys []string) {
	for _, m := range o {
		keys = append(keys, m.Key)
	}
	return keys
}

// Get gives the zero value for a key that is missing or holds another type.
func Get[T any](o Object, key string) (value T) {
	if at := o.Find(key); at >= 0 {
		_ = json.Unmarshal(o[at].Value, &value)
	}
	return value
}

// With gives a copy in which the key has a new value, in its old place or else last.
func (o Object) With(key string, value json.RawMessage) Object {
	o = slices.Clone(o)
	if at := o.Find(key); at >= 0 {
		o[at].Value = value
		return o
	}
	return append(o, Member{key, value})
}

// Without gives a copy that lacks some keys.
func (o Object) Without(keys ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return slices.Contains(keys, m.Key) })
}

// Encode gives the JSON of a value that is made of strings, finite numbers and valid JSON.
func Encode[T any](value T) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // such values always encode
	return bytes.TrimSpace(text.Bytes())
}

// Python writes Infinity and NaN, which JSON lacks. In memory they become strings with this prefix.
const mark = `"\u0000python:`

var (
	pythonNumbers = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`) })
	markedNumbers = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(regexp.QuoteMeta(mark) + `(-?Infinity|NaN)"`)
	})
)

// Parse reads a file that Python's json module wrote.
func Parse(text []byte) (o Object, err error) {
	if !json.Valid(text) {
		text = pythonNumbers().ReplaceAllFunc(text, func(token []byte) []byte {
			if token[0] == '"' {
				return token
			}
			return []byte(mark + string(token) + `"`)
		})
	}
	err = json.Unmarshal(text, &o)
	return o, err
}

// Spelling gives a value as its file has it, which for Infinity and NaN is not JSON.
func Spelling(value json.RawMessage) string {
	if number, marked := strings.CutPrefix(string(value), mark); marked {
		return strings.TrimSuffix(number, `"`)
	}
	return string(value)
}

// Text gives that of a file, indented by two spaces.
func (o Object) Text() []byte {
	var text bytes.Buffer
	compact, _ := o.MarshalJSON()
	_ = json.Indent(&text, compact, "", "  ") // its members are valid
	text.WriteByte('\n')
	if bytes.Contains(compact, []byte(mark)) {
		return markedNumbers().ReplaceAll(text.Bytes(), []byte("$1"))
	}
	return text.Bytes()
}

// WithoutByteOrderMark gives UTF-8 for a file that starts with such a mark, as those do that editors save on Windows.
func WithoutByteOrderMark(text []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return text, err
}

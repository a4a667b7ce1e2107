package tables

import (
	"bytes"
	"encoding/json"
	"iter"
	"slices"
)

// jsonText is a valid JSON value without spaces, or nil for none. Its methods scan the text in place,
// since decoding megabytes of small objects into maps takes a hundred times their size.
type jsonText []byte

// parseJSON gives nil for text that is not valid.
func parseJSON(text []byte) jsonText {
	var compact bytes.Buffer
	if json.Compact(&compact, text) != nil {
		return nil
	}
	return compact.Bytes()
}

// quoted gives a JSON string.
func quoted(text string) jsonText {
	encoded, _ := json.Marshal(text) // any string can be encoded
	return encoded
}

func (t jsonText) isObject() bool { return len(t) > 0 && t[0] == '{' }
func (t jsonText) isArray() bool  { return len(t) > 0 && t[0] == '[' }
func (t jsonText) isString() bool { return len(t) > 0 && t[0] == '"' }

// first gives the value that t starts with.
func (t jsonText) first() jsonText {
	depth := 0
	for i := 0; i < len(t); i++ {
		switch t[i] {
		case '"':
			i = t.closingQuote(i)
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return t[:i]
			}
			depth--
		case ',', ':':
			if depth == 0 {
				return t[:i]
			}
		}
	}
	return t
}

func (t jsonText) closingQuote(opening int) int {
	i := opening + 1
	for ; t[i] != '"'; i++ {
		if t[i] == '\\' {
			i++
		}
	}
	return i
}

// items gives the items of an array, and nothing for another value.
func (t jsonText) items() iter.Seq[jsonText] {
	return func(yield func(jsonText) bool) {
		for at := 1; t.isArray() && at < len(t)-1; {
			item := t[at:].first()
			if !yield(item) {
				return
			}
			at += len(item) + 1
		}
	}
}

// members gives the keys and values of an object, and nothing for another value.
func (t jsonText) members() iter.Seq2[jsonText, jsonText] {
	return func(yield func(key, value jsonText) bool) {
		for at := 1; t.isObject() && at < len(t)-1; {
			key := t[at:].first()
			value := t[at+len(key)+1:].first()
			if !yield(key, value) {
				return
			}
			at += len(key) + len(value) + 2
		}
	}
}

// get gives the value of a key. If the key is repeated, the last one counts, as in Python.
func (t jsonText) get(name string) (found jsonText) {
	for key, value := range t.members() {
		if string(key.unquoted()) == name {
			found = value
		}
	}
	return found
}

// unquoted gives the text of a string, and nil for another value.
func (t jsonText) unquoted() []byte {
	if !t.isString() {
		return nil
	}
	if !slices.Contains(t, '\\') {
		return t[1 : len(t)-1]
	}
	var text string
	_ = json.Unmarshal(t, &text) // parseJSON has validated it
	return []byte(text)
}

// with gives an object in which a key has a new value, or is left out if that is nil.
func (t jsonText) with(name string, value jsonText) jsonText {
	edited := append(make(jsonText, 0, len(t)+len(name)+len(value)+4), '{')
	for key, old := range t.members() {
		if string(key.unquoted()) != name {
			edited = edited.addMember(key, old)
		} else if value != nil {
			edited = edited.addMember(key, value)
			value = nil // any repeat of the key is dropped
		}
	}
	if value != nil {
		edited = edited.addMember(quoted(name), value)
	}
	return append(edited, '}')
}

// add appends to an array or object that has been opened and not yet closed.
func (t jsonText) add(item jsonText) jsonText {
	if len(t) > 1 {
		t = append(t, ',')
	}
	return append(t, item...)
}

func (t jsonText) addMember(key, value jsonText) jsonText {
	return append(append(t.add(key), ':'), value...)
}

// maxFieldJSON bounds the JSON in a field's metadata that is decoded. That is ample for 32 axes.
const maxFieldJSON = 64 << 10

// decodeFieldJSON decodes the metadata of a field's extension, and reports whether that worked.
func decodeFieldJSON[T any](text string, value *T) bool {
	return len(text) <= maxFieldJSON && json.Unmarshal([]byte(text), value) == nil
}

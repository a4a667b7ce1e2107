package zarr

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
)

// document is one file of a node's metadata.
type document struct {
	path, name string
	content    pyjson.Object
}

func (d document) key() string { return folderOf(d.path) + d.name }

// byGroup puts the members of each group next to each other. Some releases of zarr-python lose those that are not.
func byGroup(documents []document) []document {
	return slices.SortedStableFunc(slices.Values(documents), func(a, b document) int {
		return strings.Compare(parentOf(a.path), parentOf(b.path))
	})
}

// group is a group's metadata, in either version.
type group struct {
	path       string
	attributes pyjson.Object
}

// extension is how version 3 gives a codec, a data type or a grid: by a name, perhaps with a configuration.
type extension struct {
	Name          string        `json:"name"`
	Configuration pyjson.Object `json:"configuration,omitempty"`
}

func newExtension[T any](name string, configuration T) extension {
	return extension{name, objectOf(configuration)}
}

// UnmarshalJSON also takes the name alone.
func (e *extension) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &e.Name) == nil {
		return nil
	}
	type fields extension
	return format.ExplainJSON(json.Unmarshal(text, (*fields)(e)))
}

func (e extension) text() json.RawMessage { return pyjson.Encode(e) }

// configure sets the fields of a struct that the configuration has.
func (e extension) configure(target any) error {
	if err := decode(e.Configuration, target); err != nil {
		return fmt.Errorf("the configuration of %.60q: %w", e.Name, err)
	}
	return nil
}

// decode sets the fields of a struct from an object, which must have some keys.
func decode(object pyjson.Object, target any, required ...string) error {
	for _, key := range required {
		if isNull(pyjson.Get[json.RawMessage](object, key)) {
			return fmt.Errorf("it lacks the key %q", key)
		}
		// Package json would read a null in a shape as 0.
		if slices.ContainsFunc(pyjson.Get[[]json.RawMessage](object, key), isNull) {
			return fmt.Errorf("its %s has a null in it", key)
		}
	}
	return format.ExplainJSON(json.Unmarshal(pyjson.Encode(object), target))
}

func objectOf[T any](fields T) (object pyjson.Object) {
	_ = object.UnmarshalJSON(pyjson.Encode(fields)) // a struct is an object
	return object
}

// unsupported refuses something by its kind and its name.
func unsupported(kind, name string) error {
	return fmt.Errorf("tproc does not read the %s %.80q", kind, name)
}

func (a *array) setFill(text json.RawMessage) (err error) {
	if isNull(text) {
		a.fill, a.fillText = nil, []byte("null")
		return nil
	}
	a.fillText = text
	if a.fill, err = parseElement(a.typ, text); err != nil {
		return fmt.Errorf("its fill_value: %w", err)
	}
	return nil
}

func (k keyEncoding) check() error {
	if k.separator != "." && k.separator != "/" {
		return unsupported("separator", k.separator)
	}
	return nil
}

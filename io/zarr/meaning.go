package zarr

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// This file keeps true the attributes by which xarray, following the CF conventions, gives the stored values a meaning.

const (
	markerAttribute      = "_FillValue" // the value that marks missing data
	otherMarkerAttribute = "missing_value"
	unsignedAttribute    = "_Unsigned"
)

var (
	packingAttributes = []string{"scale_factor", "add_offset", unsignedAttribute}
	rangeAttributes   = []string{"valid_range", "valid_min", "valid_max", "actual_range"}
)

// marker gives the element that marks missing data, or nil. In version 2, xarray takes the fill value for it.
func (a *array) marker() []byte {
	text := pyjson.Get[json.RawMessage](a.attributes, markerAttribute)
	switch {
	case !a.typ.IsNumeric():
		return nil
	case a.version == 2 && a.dimensions != nil && a.fill != nil:
		return a.fill
	case isNull(text):
		return nil
	}
	// For floats, xarray writes the bytes of a float64.
	if wide := pyjson.Get[[]byte](a.attributes, markerAttribute); a.typ.IsFloat() && len(wide) == tensor.Float64.Size() {
		element, _ := cast(wide, tensor.Float64, a.typ)
		return element
	}
	element, _ := parseElement(a.typ, text) // no element equals a marker of another type
	return element
}

func markerText(t tensor.Type, element []byte) json.RawMessage {
	if !t.IsFloat() {
		return numberText(t, element)
	}
	wide, _ := cast(element, t, tensor.Float64)
	return pyjson.Encode(base64.StdEncoding.EncodeToString(wide))
}

// packing gives an attribute by which the stored values stand for others, or "".
func (a *array) packing() string {
	for _, key := range packingAttributes {
		text := pyjson.Get[json.RawMessage](a.attributes, key)
		number := pyjson.Get[*float64](a.attributes, key)
		changesNothing := number != nil && (key == "scale_factor" && *number == 1 || key == "add_offset" && *number == 0)
		if !isNull(text) && !changesNothing {
			return key
		}
	}
	return ""
}

// isEncoded reports whether xarray would show other values than the stored ones.
func (a *array) isEncoded() bool {
	marker := a.marker()
	return a.packing() != "" || marker != nil && !isNaN(a.typ, marker) || pyjson.Get[float64](a.attributes, otherMarkerAttribute) != 0
}

// CheckJoin implements format.JoinChecker.
func (a *array) CheckJoin(native format.Native) error {
	other, ok := native.(*array)
	if !ok {
		other = &array{typ: a.typ}
	}
	for _, key := range append([]string{"units", "calendar", otherMarkerAttribute}, packingAttributes...) {
		text := func(of *array) string { return pyjson.Spelling(pyjson.Get[json.RawMessage](of.attributes, key)) }
		if text(a) != text(other) && (ok || key != "units" && key != "calendar") {
			return fmt.Errorf("its values have another meaning, since the attribute %s is %.60s and not %.60s", key, orNone(text(other)), orNone(text(a)))
		}
	}
	matters := func(of *array) []byte {
		if marker := of.marker(); marker != nil && !isNaN(of.typ, marker) {
			return marker
		}
		return nil
	}
	if !bytes.Equal(matters(a), matters(other)) {
		return fmt.Errorf("another value marks its missing data, as its %s says", markerAttribute)
	}
	return nil
}

func orNone(text string) string {
	if text == "" {
		return "missing"
	}
	return text
}

// describe gives an output its attributes and its fill value. The paths are the newPaths of the arrays.
func (o *output) describe(paths map[string]string) error {
	fill := zeroText(o.typ)
	var marker []byte
	if from := o.origin; from != nil {
		o.attributes = withNewReferences(from.attributes, parentOf(from.path), parentOf(o.path), paths)
		var err error
		if marker, err = o.carryMeaning(); err != nil {
			return err
		}
		fill = o.carriedFill()
	}
	switch {
	case o.version == 2 && o.dimensions != nil && o.typ.IsNumeric():
		// Any other fill value would make xarray take such elements for missing data.
		fill = nil
		if marker != nil {
			fill = numberText(o.typ, marker)
			o.attributes = o.attributes.Without(markerAttribute)
		}
	case marker != nil:
		o.attributes = o.attributes.With(markerAttribute, markerText(o.typ, marker))
	}
	return o.setFill(fill)
}

// carriedFill gives the input's fill value in the output's type, or zero if that has no such value.
func (o *output) carriedFill() json.RawMessage {
	from := o.origin
	switch {
	case from.fill == nil && o.version == 2:
		return nil
	case from.fill == nil:
	case from.typ.IsNumeric() && o.typ.IsNumeric():
		if fill, _ := cast(from.fill, from.typ, o.typ); fill != nil {
			return numberText(o.typ, fill)
		}
	case from.typ == o.typ && kindOf(o.typ) != 'V' && slices.Max(from.fill) != 0:
		return from.fillText
	}
	return zeroText(o.typ)
}

// carryMeaning updates the attributes for what the stages did to the values, or refuses. It gives the output's marker.
func (o *output) carryMeaning() (marker []byte, err error) {
	from, changes := o.origin, o.tensor.Changes
	packing := from.packing()
	if changes.Values && packing != "" || o.typ != from.typ && from.attributes.Find(unsignedAttribute) >= 0 {
		return nil, staleError(packing, "says what the stored values stand for")
	}
	if changes.Values {
		o.attributes = o.attributes.Without(rangeAttributes...)
	}
	if changes.Scale {
		o.attributes = o.attributes.Without("units")
	}
	if marker = from.marker(); !changes.Values && o.typ == from.typ {
		return marker, nil
	}
	o.attributes = o.attributes.Without(markerAttribute)
	if marker, err = o.carryMarker(markerAttribute, marker); err != nil {
		return nil, err
	}
	if text := pyjson.Get[json.RawMessage](from.attributes, otherMarkerAttribute); !isNull(text) {
		element, err := parseElement(from.typ, text)
		if err != nil {
			return nil, staleError(otherMarkerAttribute, "marks missing data")
		}
		if element, err = o.carryMarker(otherMarkerAttribute, element); err != nil {
			return nil, err
		}
		if element == nil {
			o.attributes = o.attributes.Without(otherMarkerAttribute)
		} else if !isNaN(o.typ, element) {
			o.attributes = o.attributes.With(otherMarkerAttribute, numberText(o.typ, element))
		}
	}
	return marker, nil
}

// carryMarker gives what the stages make of the elements that mark missing data, or nil if there can be none.
func (o *output) carryMarker(key string, marker []byte) ([]byte, error) {
	if marker == nil {
		return nil, nil
	}
	from := o.origin.typ
	carried, exact := cast(marker, from, o.typ)
	switch {
	case isNaN(from, marker) && o.typ.IsFloat():
		return carried, nil
	case isNaN(from, marker):
		return nil, nil
	case o.tensor.Changes.Values:
		return nil, staleError(key, fmt.Sprintf("marks missing data by the value %s", numberText(from, marker)))
	case exact:
		return carried, nil
	case from.IsFloat() && o.typ.Size() >= tensor.Float32.Size() && o.typ.IsFloat() && !math.IsInf(floatOf(o.typ, carried), 0):
		return carried, nil // it is rounded as the data is, and hardly any other value rounds to the same
	}
	return nil, fmt.Errorf("its %s marks missing data by the value %s, which %v cannot hold exactly; cast to a wider type",
		key, numberText(from, marker), o.typ)
}

func staleError(key, does string) error {
	return fmt.Errorf("its %s %s, which would be untrue after the stages; decode the array with xarray first, "+
		"or write another format to compute on the stored values", key, does)
}

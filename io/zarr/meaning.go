package zarr

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/tensor"
)

// This file keeps true the attributes by which xarray, following the CF conventions, gives the stored values a meaning.

const (
	markerAttribute      = "_FillValue" // the value that marks missing data
	otherMarkerAttribute = "missing_value"
	unsignedAttribute    = "_Unsigned"

	decodes = "says what the stored values stand for" // for staleError
)

var (
	packingAttributes = []string{"scale_factor", "add_offset", unsignedAttribute}
	rangeAttributes   = []string{"valid_range", "valid_min", "valid_max"}
)

// packing gives an attribute by which the stored values stand for others, or "".
func (a *array) packing() string {
	for _, key := range packingAttributes {
		number := pyjson.Get[*float64](a.attributes, key)
		changesNothing := number != nil && (key == "scale_factor" && *number == 1 || key == "add_offset" && *number == 0)
		if !isNull(a.attribute(key)) && !changesNothing {
			return key
		}
	}
	return ""
}

// encoding gives an attribute by which xarray would show other values than the stored ones, or "".
func (a *array) encoding() string {
	other, _ := parseElement(a.typ, a.attribute(otherMarkerAttribute)) // a list of values gives nil
	switch {
	case a.packing() != "":
		return a.packing()
	case !a.typ.IsNumeric():
	case a.countsTime():
		return "units"
	case a.markerBesidesNaN() != nil:
		return markerAttribute
	case !isNull(a.attribute(otherMarkerAttribute)) && (other == nil || !isNaN(a.typ, other)):
		return otherMarkerAttribute
	}
	return ""
}

func (a *array) attribute(key string) json.RawMessage {
	return pyjson.Get[json.RawMessage](a.attributes, key)
}

// meaning is attribute, except that the bounds of a coordinate have its units and calendar unless they say otherwise.
func (a *array) meaning(key string) json.RawMessage {
	if a.boundsOf != nil && a.attributes.Find(key) < 0 && (key == "units" || key == "calendar") {
		return a.boundsOf.attribute(key)
	}
	return a.attribute(key)
}

// countsTime reports whether the values are dates, as in "days since 2000-01-01".
func (a *array) countsTime() bool { return bytes.Contains(a.meaning("units"), []byte(" since ")) }

// describe gives an output its attributes and its fill value. The paths are the newPaths of the arrays.
func (o *output) describe(paths map[string]string) error {
	fill := make([]byte, o.typ.Size())
	var marker []byte
	if from := o.origin; from != nil {
		o.attributes = withNewReferences(from.attributes, parentOf(from.path), parentOf(o.path), paths)
		var err error
		if marker, err = o.carryMeaning(); err != nil {
			return err
		}
		o.dropStaleAttributes()
		fill = o.carriedFill()
	}
	switch {
	case o.fillIsMarker() && canBeMarked(o.typ):
		// Any other fill value would make xarray take such elements for missing data.
		fill = marker
		if marker != nil {
			o.attributes = o.attributes.Without(markerAttribute)
		}
	case o.fillIsMarker() && (o.origin == nil || !o.origin.fillIsMarker()):
		fill = nil
	case marker != nil && o.version == 2:
		o.attributes = o.attributes.With(markerAttribute, elementText(o.typ, marker))
	case marker != nil:
		o.attributes = o.attributes.With(markerAttribute, markerText(o.typ, marker))
	}
	return o.setFill(elementText(o.typ, fill))
}

// carriedFill gives the input's fill value in the output's type, or zero if that has no such value or the stages have changed it.
func (o *output) carriedFill() []byte {
	from := o.origin
	if from.fill == nil && o.version == 2 {
		return nil
	}
	if from.fill != nil && (!o.tensor.Changes.Values || isNaN(from.typ, from.fill)) {
		if fill, _ := cast(from.fill, from.typ, o.typ); fill != nil {
			return fill
		}
	}
	return make([]byte, o.typ.Size())
}

// dropStaleAttributes drops those that only describe the values, if the stages have made them untrue.
func (o *output) dropStaleAttributes() {
	from, changes := o.origin, o.tensor.Changes
	if changes.Values {
		o.attributes = o.attributes.Without(rangeAttributes...)
	}
	if changes.Values || o.shape.Count() != from.shape.Count() {
		o.attributes = o.attributes.Without("actual_range")
	}
	if changes.Scale || o.tensor.Quant != nil {
		o.attributes = o.attributes.Without("units")
	}
	// xarray once stored booleans as int8, and casts an array with this attribute back.
	if (changes.Values || o.typ != from.typ) && pyjson.Get[string](o.attributes, "dtype") == "bool" {
		o.attributes = o.attributes.Without("dtype")
	}
}

// carryMeaning updates the attributes by which xarray decodes the values, or refuses. It gives the output's marker.
func (o *output) carryMeaning() (marker []byte, err error) {
	from, changes := o.origin, o.tensor.Changes
	if packing := from.packing(); changes.Values && packing != "" {
		return nil, staleError(packing, decodes)
	}
	if changes.Values && from.countsTime() {
		return nil, staleError("units", decodes)
	}
	if err := o.checkPadding(); err != nil {
		return nil, err
	}
	if o.typ != from.typ && !isNull(from.attribute(unsignedAttribute)) {
		return nil, staleError(unsignedAttribute, decodes)
	}
	marker = from.marker()
	if !changes.Values && o.typ == from.typ {
		return marker, nil
	}
	o.attributes = o.attributes.Without(markerAttribute)
	if marker, err = o.carryMarker(markerAttribute, marker); err != nil {
		return nil, err
	}
	if text := from.attribute(otherMarkerAttribute); !isNull(text) {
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

// checkPadding refuses new elements that xarray would decode as values which nobody chose.
func (o *output) checkPadding() error {
	from := o.origin
	if from.packing() == "" && !from.countsTime() {
		return nil
	}
	marker := from.marker()
	for _, value := range o.tensor.Changes.Padding {
		switch {
		case math.IsNaN(value):
		case marker == nil:
			return staleError(from.encoding(), decodes)
		case value != floatOf(from.typ, marker):
			return fmt.Errorf("its %s would make data of the padding; pad with value: %s, which marks missing data",
				from.encoding(), numberText(from.typ, marker))
		}
	}
	return nil
}

// carryMarker gives what the stages make of the elements that mark missing data, or nil if there can be none.
func (o *output) carryMarker(key string, marker []byte) ([]byte, error) {
	if marker == nil {
		return nil, nil
	}
	from := o.origin.typ
	if !from.IsNumeric() || !o.typ.IsNumeric() {
		return nil, staleError(key, "marks missing data")
	}
	carried, exact := cast(marker, from, o.typ)
	switch {
	case isNaN(from, marker) && o.typ.IsFloat():
		return carried, nil
	case isNaN(from, marker):
		return nil, nil
	case o.tensor.Changes.Values:
		return nil, staleError(key, fmt.Sprintf("marks missing data by the value %s", numberText(from, marker)))
	case o.typ == tensor.Bool || from.IsFloat() && !o.typ.IsFloat() && floatOf(from, marker) == 0:
		return nil, fmt.Errorf("its %s marks missing data by the value %s, which other values would become in %v; "+
			"cast to a float type, or write another format", key, numberText(from, marker), o.typ)
	case exact:
		return carried, nil
	case from.IsFloat() && o.typ.Size() >= tensor.Float32.Size() && o.typ.IsFloat() && !math.IsInf(floatOf(o.typ, carried), 0):
		return carried, nil // it is rounded as the data is, and hardly any other value rounds to the same
	}
	return nil, fmt.Errorf("its %s marks missing data by the value %s, which %v cannot hold exactly; cast to a wider type",
		key, numberText(from, marker), o.typ)
}

// checkMerged refuses a tensor that a stage such as fuse has made, and so has no attributes, if an array is gone that needs them.
func (p *planner) checkMerged() error {
	if !slices.ContainsFunc(p.outputs, func(o *output) bool { return o.origin == nil && !o.isParameter }) {
		return nil
	}
	paths := p.newPaths()
	for _, a := range p.origin.chosen {
		if key := a.encoding(); key != "" && paths[a.path] == "" {
			return inTensor(a.path, staleError(key, decodes))
		}
	}
	return nil
}

func staleError(key, does string) error {
	return fmt.Errorf("its %s %s, which would be untrue after the stages; decode the array with xarray first, "+
		"or write another format to compute on the stored values", key, does)
}

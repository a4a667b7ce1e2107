package zarr

import (
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/tensor"
)

// This file reads and writes xarray's _FillValue, which is called the marker here to tell it from Zarr's own fill value.

// fillIsMarker reports whether xarray takes the array's fill value for its marker.
func (a *array) fillIsMarker() bool { return a.version == 2 && a.dimensions != nil }

// canBeMarked reports whether xarray reads the attribute for a type. For any other it would refuse the whole dataset.
func canBeMarked(t tensor.Type) bool { return t.IsNumeric() || isComplex(t) }

// marker gives the element that marks missing data, or nil.
func (a *array) marker() []byte {
	switch text := a.attribute(markerAttribute); {
	case !canBeMarked(a.typ):
		return nil
	case a.fillIsMarker() && a.fill != nil:
		return a.fill
	case isNull(text):
		return nil
	default:
		return parseMarker(a.typ, text)
	}
}

// markerBesidesNaN gives nil for NaN too, which needs no attribute to be missing data.
func (a *array) markerBesidesNaN() []byte {
	if marker := a.marker(); marker != nil && !isNaN(a.typ, marker) {
		return marker
	}
	return nil
}

// parseMarker gives nil for a value of another type, which no element equals.
func parseMarker(t tensor.Type, text json.RawMessage) (element []byte) {
	var wide []byte
	var parts []json.RawMessage
	switch {
	case t.IsFloat() && json.Unmarshal(text, &wide) == nil && len(wide) == tensor.Float64.Size():
		element, _ = cast(wide, tensor.Float64, t)
	case isComplex(t) && json.Unmarshal(text, &parts) == nil && len(parts) == 2:
		element = slices.Concat(parseMarker(partOf(t), parts[0]), parseMarker(partOf(t), parts[1]))
	default:
		element, _ = parseElement(t, text)
	}
	if len(element) != t.Size() {
		return nil
	}
	return element
}

// markerText is the attribute in version 3, where xarray gives a float as the bytes of a float64.
func markerText(t tensor.Type, element []byte) json.RawMessage {
	switch {
	case isComplex(t):
		return complexText(t, element, markerText)
	case t.IsFloat():
		wide, _ := cast(element, t, tensor.Float64)
		return pyjson.Encode(base64.StdEncoding.EncodeToString(wide))
	}
	return numberText(t, element)
}

package zarr

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
)

// This file decides which attributes a join keeps.

// meaningAttributes say what the values of an array stand for, besides those by which xarray decodes them.
var meaningAttributes = []string{
	"units", "calendar", "standard_name", "flag_values", "flag_masks", "flag_meanings", "positive",
	"crs_wkt", "spatial_ref", "grid_mapping_name",
}

// JoinWith implements format.Joiner.
func (a *array) JoinWith(native format.Native) (format.Native, []string, error) {
	const advice = "give the inputs one encoding with xarray first, or leave the array out with exclude"
	keys := append([]string{otherMarkerAttribute}, packingAttributes...)
	other, isArray := native.(*array)
	switch {
	case !isArray:
		other = &array{typ: a.typ}
	case a.attributes.Find("grid_mapping_name") >= 0: // its attributes are a map projection
		keys = append(keys, a.attributes.Without(transformAttribute).Keys()...)
		fallthrough
	default:
		keys = append(keys, meaningAttributes...)
	}
	for _, key := range keys {
		if own, others := a.meaning(key), other.meaning(key); !isSameJSON(own, others) {
			return nil, nil, fmt.Errorf("its values have another meaning, since the attribute %s is %.60s and not %.60s; %s",
				key, cmp.Or(pyjson.Spelling(others), "missing"), cmp.Or(pyjson.Spelling(own), "missing"), advice)
		}
	}
	if a.typ.IsNumeric() && !bytes.Equal(a.markerBesidesNaN(), other.markerBesidesNaN()) {
		return nil, nil, fmt.Errorf("another value marks its missing data, as its %s says; %s", markerAttribute, advice)
	}
	if !isArray {
		return a, nil, nil
	}
	joined := *a
	dropped := conflicts(a.attributes.Without(markerAttribute), other.attributes)
	joined.attributes = a.attributes.Without(dropped...)
	return &joined, dropped, nil
}

// JoinWith implements format.Joiner.
func (h *hierarchy) JoinWith(native format.Native) (_ format.Native, dropped []string, _ error) {
	other, isStore := native.(*hierarchy)
	if !isStore {
		return h, nil, nil
	}
	others := map[string]pyjson.Object{}
	for _, g := range other.groups {
		others[g.path] = g.attributes
	}
	joined := *h
	joined.groups = slices.Clone(h.groups)
	for i, g := range joined.groups {
		keys := conflicts(g.attributes, others[g.path])
		joined.groups[i].attributes = g.attributes.Without(keys...)
		dropped = append(dropped, keys...)
	}
	return &joined, dropped, nil
}

// conflicts lists the keys that have another value in a second object, or none.
func conflicts(first, second pyjson.Object) (keys []string) {
	values := map[string]json.RawMessage{}
	for _, m := range second {
		values[m.Key] = m.Value
	}
	for _, m := range first {
		if !isSameJSON(m.Value, values[m.Key]) {
			keys = append(keys, m.Key)
		}
	}
	return keys
}

// isSameJSON ignores spaces.
func isSameJSON(a, b json.RawMessage) bool { return bytes.Equal(pyjson.Encode(a), pyjson.Encode(b)) }

package zarr

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/tensor"
)

// dimensionsAttribute is where xarray keeps the names of the axes in version 2.
const dimensionsAttribute = "_ARRAY_DIMENSIONS"

// arrayDocument2 is the content of arrayFile.
type arrayDocument2 struct {
	Version    int             `json:"zarr_format"`
	Shape      tensor.Shape    `json:"shape"`
	Chunks     tensor.Shape    `json:"chunks"`
	Type       json.RawMessage `json:"dtype"`
	Compressor *pyjson.Object  `json:"compressor"`
	Fill       json.RawMessage `json:"fill_value"`
	Order      string          `json:"order"`
	Filters    []pyjson.Object `json:"filters"`
	Separator  string          `json:"dimension_separator"`
}

func parseArray2(document, attributes pyjson.Object) (a *array, err error) {
	var d arrayDocument2
	if err := decode(document, &d, "zarr_format", "shape", "chunks", "dtype", "order"); err != nil {
		return nil, err
	}
	a = &array{version: d.Version, shape: d.Shape, chunk: d.Chunks, file: d.Chunks, order: cOrder(len(d.Shape)), attributes: attributes}
	if a.typ, a.swap, err = parseType2(d.Type); err != nil {
		return nil, err
	}
	a.keys.separator = cmp.Or(d.Separator, ".")
	switch {
	case d.Version != 2:
		return nil, fmt.Errorf("its zarr_format is %d, and not 2", d.Version)
	case len(d.Filters) > 0:
		return nil, unsupported("filter", pyjson.Get[string](d.Filters[0], "id"))
	case d.Order == "F":
		slices.Reverse(a.order)
	case d.Order != "C":
		return nil, fmt.Errorf("its order is %.20q, and not C or F", d.Order)
	}
	if d.Compressor != nil {
		if err := a.addCodec(extension{Name: pyjson.Get[string](*d.Compressor, "id"), Configuration: *d.Compressor}); err != nil {
			return nil, err
		}
	}
	for axis, extent := range a.chunk {
		if extent == 0 && a.shape.Count() == 0 { // as zarr-python 2 wrote for some empty arrays
			a.chunk[axis] = 1
		}
	}
	a.takeDimensionsAttribute()
	return a, cmp.Or(a.setFill(d.Fill), a.keys.check())
}

// takeDimensionsAttribute also serves arrays that were converted to version 3, where a transpose would make it untrue.
func (a *array) takeDimensionsAttribute() {
	names := pyjson.Get[[]string](a.attributes, dimensionsAttribute)
	if names == nil || len(names) != len(a.shape) {
		return
	}
	a.attributes = a.attributes.Without(dimensionsAttribute)
	if a.dimensions == nil {
		a.dimensions = names
	}
}

// documents2 gives the metadata of an array that is to be written.
func (a *array) documents2(typ json.RawMessage) []document {
	d := arrayDocument2{Version: 2, Shape: a.shape, Chunks: a.chunk, Type: typ, Fill: a.fillText, Order: "C", Separator: a.keys.separator}
	if e := a.asCodec(2, a.typ); e.Name != "" {
		d.Compressor = new(append(pyjson.Object{{Key: "id", Value: pyjson.Encode(e.Name)}}, e.Configuration...))
	}
	attributes := a.attributes
	if a.dimensions != nil {
		attributes = attributes.With(dimensionsAttribute, pyjson.Encode(a.dimensions))
	}
	return []document{{a.path, attributesFile, attributes}, {a.path, arrayFile, objectOf(d)}}
}

func (g group) documents2() []document {
	return []document{{g.path, attributesFile, g.attributes}, {g.path, groupFile, pyjson.Object{}.With("zarr_format", []byte("2"))}}
}

// consolidated2 adds a file that repeats all the others. The root's own must stay last.
func consolidated2(documents []document) []document {
	var all pyjson.Object
	for _, d := range byGroup(documents) {
		all = append(all, pyjson.Member{Key: d.key(), Value: pyjson.Encode(d.content)})
	}
	content := pyjson.Object{{Key: "metadata", Value: pyjson.Encode(all)}, {Key: "zarr_consolidated_format", Value: []byte("1")}}
	return slices.Insert(documents, len(documents)-1, document{"", consolidatedFile, content})
}

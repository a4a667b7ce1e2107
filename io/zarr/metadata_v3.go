package zarr

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/tensor"
)

const consolidatedKey = "consolidated_metadata"

// groupDocument3 is the content of a group's nodeFile, and the start of an array's.
type groupDocument3 struct {
	Version    int           `json:"zarr_format"`
	NodeType   string        `json:"node_type"`
	Attributes pyjson.Object `json:"attributes"`
}

type arrayDocument3 struct {
	groupDocument3
	Shape        tensor.Shape    `json:"shape"`
	Type         json.RawMessage `json:"data_type"`
	Grid         extension       `json:"chunk_grid"`
	Keys         extension       `json:"chunk_key_encoding"`
	Fill         json.RawMessage `json:"fill_value"`
	Codecs       []extension     `json:"codecs"`
	Dimensions   []string        `json:"dimension_names,omitempty"`
	Transformers []extension     `json:"storage_transformers,omitempty"`
}

type (
	gridConfiguration struct {
		Shape tensor.Shape `json:"chunk_shape"`
	}
	keysConfiguration struct {
		Separator string `json:"separator"`
	}
	bytesConfiguration struct {
		Endian string `json:"endian"`
	}
	shardConfiguration struct {
		Chunk         tensor.Shape `json:"chunk_shape"`
		Codecs        []extension  `json:"codecs"`
		IndexCodecs   []extension  `json:"index_codecs"`
		IndexLocation string       `json:"index_location"`
	}
)

const shardingCodec = "sharding_indexed"

// parseNode3 checks what arrays and groups have in common. A key that is not known could change what the node means.
func parseNode3(document pyjson.Object, known ...string) (d groupDocument3, err error) {
	if err := decode(document, &d, "zarr_format", "node_type"); err != nil {
		return d, err
	}
	if d.Version != 3 {
		return d, fmt.Errorf("its zarr_format is %d, and tproc reads 2 and 3", d.Version)
	}
	for _, m := range document.Without(append(known, "zarr_format", "node_type", "attributes")...) {
		var extra struct {
			Needed *bool `json:"must_understand"`
		}
		if json.Unmarshal(m.Value, &extra) != nil || extra.Needed == nil || *extra.Needed {
			return d, unsupported("extension", m.Key)
		}
	}
	return d, nil
}

func parseArray3(document pyjson.Object) (*array, error) {
	required := []string{"shape", "data_type", "chunk_grid", "chunk_key_encoding", "fill_value", "codecs"}
	var d arrayDocument3
	var typ extension
	var grid gridConfiguration
	var keys keysConfiguration
	if _, err := parseNode3(document, append(required, "dimension_names", "storage_transformers")...); err != nil {
		return nil, err
	}
	if err := decode(document, &d, required...); err != nil {
		return nil, err
	}
	switch {
	case len(d.Transformers) > 0:
		return nil, unsupported("storage transformer", d.Transformers[0].Name)
	case d.Grid.Name != "regular":
		return nil, unsupported("chunk grid", d.Grid.Name)
	case d.Keys.Name != "default" && d.Keys.Name != "v2":
		return nil, unsupported("chunk key encoding", d.Keys.Name)
	case d.Dimensions != nil && len(d.Dimensions) != len(d.Shape):
		return nil, fmt.Errorf("it has %d dimension_names for shape %v", len(d.Dimensions), d.Shape)
	}
	err := cmp.Or(typ.UnmarshalJSON(d.Type), d.Grid.configure(&grid), d.Keys.configure(&keys))
	if err != nil {
		return nil, err
	}
	a := &array{
		version: 3, shape: d.Shape, chunk: grid.Shape, file: grid.Shape, order: cOrder(len(d.Shape)),
		keys: keyEncoding{separator: cmp.Or(keys.Separator, ".")}, dimensions: d.Dimensions, attributes: d.Attributes,
	}
	if d.Keys.Name == "default" {
		a.keys = keyEncoding{prefixed: true, separator: cmp.Or(keys.Separator, "/")}
	}
	a.takeDimensionsAttribute()
	if a.typ, a.swap, err = parseType3(typ); err != nil {
		return nil, err
	}
	return a, cmp.Or(a.parseCodecs(d.Codecs), a.setFill(d.Fill), a.keys.check())
}

// parseCodecs reads any transposes, then the codec that makes bytes of elements, and then those that work on bytes.
func (a *array) parseCodecs(list []extension) error {
	for ; len(list) > 0 && list[0].Name == "transpose"; list = list[1:] {
		order := pyjson.Get[[]int](list[0].Configuration, "order")
		if !slices.Equal(slices.Sorted(slices.Values(order)), cOrder(len(a.shape))) {
			return fmt.Errorf("its transpose codec has no order for %d axes", len(a.shape))
		}
		a.order = permuted(a.order, order)
	}
	switch {
	case len(list) == 0:
		return errors.New("its codecs lack the one called bytes")
	case list[0].Name == shardingCodec && a.index != nil:
		return unsupported("codec", shardingCodec+" inside "+shardingCodec)
	case list[0].Name == shardingCodec && len(list) > 1:
		return unsupported("codec", list[1].Name+" after "+shardingCodec)
	case list[0].Name == shardingCodec:
		return a.parseSharding(list[0])
	}
	big, err := isBigEndian(list[0], a.swap > 1)
	if !big || a.swap < 2 {
		a.swap = 0
	}
	for _, codec := range list[1:] {
		err = cmp.Or(err, a.addCodec(codec))
	}
	return err
}

func isBigEndian(codec extension, matters bool) (bool, error) {
	endian := pyjson.Get[string](codec.Configuration, "endian")
	switch {
	case codec.Name != "bytes":
		return false, unsupported("codec", codec.Name)
	case matters && endian != "little" && endian != "big":
		return false, errors.New("its bytes codec does not say whether it is little or big endian")
	}
	return endian == "big", nil
}

func (a *array) parseSharding(codec extension) (err error) {
	var c shardConfiguration
	if err := codec.configure(&c); err != nil {
		return err
	}
	switch {
	case len(c.Chunk) != len(a.shape) || len(c.IndexCodecs) == 0:
		return fmt.Errorf("its %s codec lacks index_codecs, or a chunk_shape for %d axes", shardingCodec, len(a.shape))
	case !slices.Contains([]string{"", "start", "end"}, c.IndexLocation):
		return unsupported("index location", c.IndexLocation)
	}
	a.chunk = permuted(c.Chunk, inverse(a.order))
	a.index = &indexLayout{order: a.order, atStart: c.IndexLocation == "start"}
	if a.index.bigEndian, err = isBigEndian(c.IndexCodecs[0], true); err != nil {
		return err
	}
	for _, codec := range c.IndexCodecs[1:] {
		if codec.Name != checksumCodec || a.index.checksum {
			return unsupported("index codec", codec.Name)
		}
		a.index.checksum = true
	}
	return a.parseCodecs(c.Codecs)
}

// documents3 gives the metadata of an array that is to be written.
func (a *array) documents3(typ json.RawMessage) []document {
	little := newExtension("bytes", bytesConfiguration{"little"})
	list := []extension{little}
	if e := a.asCodec(3, a.typ); e.Name != "" {
		list = append(list, e)
	}
	if a.checksum {
		list = append(list, extension{Name: checksumCodec})
	}
	if a.index != nil {
		list = []extension{newExtension(shardingCodec, shardConfiguration{a.chunk, list, []extension{little, {Name: checksumCodec}}, "end"})}
	}
	return []document{{a.path, nodeFile, objectOf(arrayDocument3{
		groupDocument3: groupDocument3{3, "array", a.attributes},
		Shape:          a.shape, Type: typ, Fill: a.fillText, Codecs: list, Dimensions: a.dimensions,
		Grid: newExtension("regular", gridConfiguration{a.file}),
		Keys: newExtension("default", keysConfiguration{a.keys.separator}),
	})}}
}

func (g group) documents3() []document {
	return []document{{g.path, nodeFile, objectOf(groupDocument3{3, "group", g.attributes})}}
}

// consolidated3 repeats all the other files in the root's, which is last.
func consolidated3(documents []document) []document {
	root := &documents[len(documents)-1]
	var all pyjson.Object
	for _, d := range byGroup(documents[:len(documents)-1]) {
		all = append(all, pyjson.Member{Key: d.path, Value: pyjson.Encode(d.content)})
	}
	root.content = root.content.With(consolidatedKey, pyjson.Encode(pyjson.Object{
		{Key: "kind", Value: pyjson.Encode("inline")},
		{Key: "must_understand", Value: pyjson.Encode(false)},
		{Key: "metadata", Value: pyjson.Encode(all)},
	}))
	return documents
}

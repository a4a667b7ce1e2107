package zarr

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// The script in testdata says what these hold.
func TestReadsWhatPeersWrite(t *testing.T) {
	for name, typ := range map[string]tensor.Type{
		"v2_fortran_big_endian": tensor.Int32, "v2_blosc": tensor.Float64,
		"v3_zstd": tensor.Float16, "v3_shards": tensor.Uint16, "v3_transposed_shards": tensor.BFloat16,
	} {
		t.Run(name, func(t *testing.T) {
			file, data := mustRead(t, loadFiles(t, "testdata/"+name+".zarr"))
			x := file.Tensors[0]
			if x.Type != typ || !x.Shape.Equal(tensor.Shape{3, 5}) {
				t.Fatalf("got %v %v, want %v [3, 5]", x.Type, x.Shape, typ)
			}
			var got []float64
			for element := range slices.Chunk(data[x], typ.Size()) {
				got = append(got, floatOf(typ, element))
			}
			if want := []float64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 7, 7, 7, 7, 7}; !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestMissingChunksHoldTheFillValue(t *testing.T) {
	for _, c := range []struct{ dtype, fill, want string }{
		{"<i2", `-2`, "feff"},
		{">i2", `258`, "0201"},
		{"<u8", `18446744073709551615`, "ffffffffffffffff"},
		{"|b1", `true`, "01"},
		{"<f4", `null`, "00000000"},
		{"<f4", `-0.0`, "00000080"},
		{"<f4", `"NaN"`, "0000c07f"},
		{"<f4", `NaN`, "0000c07f"},
		{"<f4", `"0x7fc00001"`, "0100c07f"},
		{"<f2", `"-Infinity"`, "00fc"},
		{">c8", `[1.0, -2.0]`, "0000803f000000c0"},
		{"<M8[s]", `"NaT"`, "0000000000000080"},
		{">M8[s]", `null`, "0000000000000080"},
		{"<U2", `"0"`, "3000000000000000"},
		{"|S3", `"YWI="`, "616200"},
	} {
		t.Run(c.dtype+" "+c.fill, func(t *testing.T) {
			stored := array2.edited(t, arrayFile, "<i2", c.dtype).edited(t, arrayFile, `"fill_value":0`, `"fill_value":`+c.fill)
			wantBytes(t, stored, must.Get(hex.DecodeString(c.want+c.want)))
		})
	}
}

func TestRefusesMetadataByName(t *testing.T) {
	type edit struct{ old, replacement, want string }
	const compressor = `"compressor":null`
	for key, edits := range map[string][]edit{
		arrayFile: {
			{`"filters":null`, `"filters":[{"id":"delta"}]`, `filter "delta"`},
			{compressor, `"compressor":{"id":"bz2"}`, `codec "bz2"`},
			{compressor, `"compressor":{"id":"blosc","cname":"snappy"}`, `"snappy"`},
			{`"<i2"`, `"|O"`, `"object"`},
			{`"<i2"`, `[["a","<i2"]]`, "dtype"},
			{`"C"`, `"K"`, `order is "K"`},
			{`"C"`, `"C","dimension_separator":"-"`, `separator "-"`},
			{`"zarr_format":2`, `"zarr_format":1`, "zarr_format is 1"},
			{`"shape":[2],`, ``, `lacks the key "shape"`},
			{`"shape":[2]`, `"shape":[null]`, "shape has a null"},
			{`"chunks":[2]`, `"chunks":[0]`, "do not divide up"},
			{`"chunks":[2]`, `"chunks":[2,2]`, "do not divide up"},
			{`"chunks":[2]`, `"chunks":[8589934593]`, "limit of 16 GiB"},
			{`"fill_value":0`, `"fill_value":32768`, "32768 is no value"},
			{`"fill_value":0`, `"fill_value":0.5`, "0.5 is no value"},
			{`"fill_value":0`, `"fill_value":"0x0102zz"`, "is no value"},
			{`"<i2"`, `"|S2000000"`, "limit of 1 MiB"},
		},
		nodeFile: {
			{little, little + `,{"name":"numcodecs.lzma"}`, `"numcodecs.lzma"`},
			{little, little + `,{"name":"gzip"},{"name":"zstd"}`, "zstd after gzip"},
			{little, little + `,"crc32c","crc32c"`, "crc32c in that place"},
			{little, `{"name":"vlen-utf8"}`, `"vlen-utf8"`},
			{little, `{"name":"bytes"}`, "little or big endian"},
			{little, ``, "lack the one called bytes"},
			{little, `{"name":"transpose","configuration":{"order":[1]}},` + little, "no order for 1 axes"},
			{little, sharding(sharding(little, little), little), "inside sharding_indexed"},
			{little, sharding(little, little) + `,"gzip"`, "gzip after sharding_indexed"},
			{little, sharding(little, little+`,"gzip"`), `index codec "gzip"`},
			{little, strings.Replace(sharding(little, little), "[1]", "[3]", 1), "do not hold whole chunks"},
			{`[2]}},"chunk_key_encoding":{"name":"default"},"codecs":[` + little,
				`[1048577]}},"chunk_key_encoding":"default","codecs":[` + sharding(little, little), "limit of 1048576"},
			{`"int16"`, `"string"`, `data type "string"`},
			{`"int16"`, `"16"`, `data type "16"`},
			{`"int16"`, `"q8_0"`, `data type "q8_0"`},
			{`"int16"`, `{"name":"fixed_length_utf32","configuration":{"length_bytes":6}}`, "length_bytes is 6"},
			{`"regular"`, `"rectilinear"`, `chunk grid "rectilinear"`},
			{`"default"`, `"hashed"`, `key encoding "hashed"`},
			{`"attributes":{}`, `"storage_transformers":[{"name":"log"}]`, `transformer "log"`},
			{`"attributes":{}`, `"offset":{"by":1}`, `extension "offset"`},
			{`"attributes":{}`, `"dimension_names":["x","y"]`, "2 dimension_names"},
			{`"attributes":{}`, `"attributes":{"tproc.quantization":{}}`, "give its group as the input"},
			{`"array"`, `"table"`, `node_type is "table"`},
			{`"zarr_format":3`, `"zarr_format":4`, "zarr_format is 4"},
		},
	} {
		for _, e := range edits {
			stored := map[string]files{arrayFile: array2, nodeFile: array3}[key]
			_, _, err := tryRead(t, stored.edited(t, key, e.old, e.replacement))
			formattest.WantError(t, err, e.want)
		}
	}
}

func TestRefusesStoresAsAWhole(t *testing.T) {
	deep := files{}
	for depth := range maxDepth + 2 {
		deep[strings.Repeat("g/", depth)+nodeFile] = group3
	}
	for want, stored := range map[string]files{
		"not written to the end": {"c/0": "\x01\x00\x02\x00"},
		"past the limit of 32":   deep,
		"raise memory":           array3.with(nodeFile, array3[nodeFile]+strings.Repeat(" ", 5<<20)),
	} {
		_, _, err := tryRead(t, stored)
		formattest.WantError(t, err, want)
	}
	_, err := Format.Read(t.Context(), formattest.Bytes("x.zarr", nil), formattest.Options())
	formattest.WantError(t, err, "is a folder")
}

func TestAnOptionalExtensionIsPassedOver(t *testing.T) {
	stored := array3.edited(t, nodeFile, `"attributes":{}`, `"note":{"must_understand":false}`)
	wantBytes(t, stored.with("c/0", "abcd"), []byte("abcd"))
}

func TestChoosesArraysOfAGroup(t *testing.T) {
	along := func(dimension, attributes string) string {
		return array3.edited(t, nodeFile, `"attributes":{}`, `"dimension_names":["`+dimension+`"],"attributes":{`+attributes+`}`)[nodeFile]
	}
	stored := files{
		nodeFile:           group3,
		"tas/zarr.json":    along("x", `"coordinates":"area"`),
		"x/zarr.json":      along("x", `"bounds":"edges"`),
		"area/zarr.json":   along("x", ""),
		"edges/zarr.json":  along("x", ""),
		"y/zarr.json":      along("y", ""),
		"labels/zarr.json": array3.edited(t, nodeFile, "int16", "string")[nodeFile],
	}
	_, _, err := tryRead(t, stored)
	formattest.WantError(t, err, `give exclude: "labels"`)

	for withCoordinates, want := range map[bool][]string{false: {"tas"}, true: {"area", "edges", "tas", "x"}} {
		options := formattest.Options()
		options.Take = func(name string) bool { return name == "tas" }
		options.WithCoordinates = withCoordinates
		file, _, err := formattest.TryRead(t, Format, memoryTree{files: stored}, options)
		must.OK(t, err)
		if got := namesOf(file); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func namesOf(file *format.File) (names []string) {
	for _, x := range file.Tensors {
		names = append(names, x.Name)
	}
	return names
}

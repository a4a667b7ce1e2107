package zarr

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

func TestRoundTrips(t *testing.T) {
	for _, c := range []struct{ shape, chunks, shards tensor.Shape }{
		{tensor.Shape{}, nil, nil},
		{tensor.Shape{3, 0}, nil, nil},
		{tensor.Shape{7, 5}, tensor.Shape{3, 2}, nil},
		{tensor.Shape{7, 5, 3}, tensor.Shape{3, 2, -1}, tensor.Shape{6, 4, -1}},
		{tensor.Shape{30, 20}, tensor.Shape{20, 60000}, tensor.Shape{40, 60000}}, // these chunks stream
	} {
		for _, compression := range compressions {
			t.Run(fmt.Sprint(c.shape, compression), func(t *testing.T) {
				to, options := Format, format.WriteOptions{Nameless: true, Compression: compression, Chunks: c.chunks, Shards: c.shards}
				if compression == "zlib" {
					to, options.Shards = Version2, nil
				}
				file, data := ramp(tensor.Int32, c.shape...)
				got, gotData := mustRead(t, mustWrite(t, to, file, data, options))
				formattest.WantSame(t, got, gotData, file, data)
			})
		}
	}
}

func TestQuantizedTensorsRoundTrip(t *testing.T) {
	for _, to := range []format.Format{Format, Version2} {
		file, data := formattest.Quantized()
		got, gotData := mustRead(t, mustWrite(t, to, file, data, format.WriteOptions{}))
		formattest.WantSame(t, got, gotData, file, data)
	}
}

func TestEdgesArePaddedAndChunksOfTheFillValueLeftOut(t *testing.T) {
	file, data := ramp(tensor.Uint8, 5)
	data[file.Tensors[0]] = []byte{1, 2, 0, 0, 3}
	options := format.WriteOptions{Nameless: true, Compression: "none", Chunks: tensor.Shape{2}}
	got := mustWrite(t, Format, file, data, options)
	delete(got, nodeFile)
	if want := (files{"c/0": "\x01\x02", "c/2": "\x03\x00"}); !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	options.Shards = tensor.Shape{6}
	index := tensor.AsBytes([]int64{0, 2, -1, -1, 2, 2})
	if got, want := mustWrite(t, Format, file, data, options)["c/0"], "\x01\x02\x03\x00"+withChecksum(string(index)); got != want {
		t.Errorf("got the shard %q, want %q", got, want)
	}
}

func TestRefusesOptions(t *testing.T) {
	for _, c := range []struct {
		to      format.Format
		options format.WriteOptions
		want    string
	}{
		{Format, format.WriteOptions{Compression: "lzma"}, `no compression "lzma"`},
		{Format, format.WriteOptions{Compression: "gzip:10"}, "levels 0 to 9"},
		{Format, format.WriteOptions{Compression: "zlib"}, "version 3 has no zlib"},
		{Version2, format.WriteOptions{Shards: tensor.Shape{4}}, "version 2 has no shards"},
		{Format, format.WriteOptions{Chunks: tensor.Shape{0}}, "at least 1"},
		{Format, format.WriteOptions{Chunks: tensor.Shape{2, 2}}, "one for each axis"},
		{Format, format.WriteOptions{Chunks: tensor.Shape{2}, Shards: tensor.Shape{3}}, "do not hold whole chunks"},
		{Format, format.WriteOptions{Chunks: tensor.Shape{1}, Shards: tensor.Shape{1<<20 + 1}}, "limit of 1048576"},
		{Format, format.WriteOptions{Chunks: tensor.Shape{16<<30 + 1}}, "limit of 16 GiB"},
		{Format, format.WriteOptions{Chunks: tensor.Shape{2 << 30}, Compression: "blosc-lz4"}, "limit of 2 GiB"},
		{Format, format.WriteOptions{Memory: 1 << 10}, "raise memory"},
	} {
		file, _ := ramp(tensor.Uint8, 4)
		c.options.Nameless = true
		_, err := c.to.Plan(file, c.options)
		formattest.WantError(t, err, c.want)
	}
}

func TestRefusesNames(t *testing.T) {
	for want, lists := range map[string][][]string{
		"cannot be the path":          {{"../x"}, {"/x"}, {"a//b"}, {`a\b`}, {"zarr.json"}, {".hidden"}, {strings.Repeat("x", 256)}},
		"both an array and the group": {{"a", "a/b"}},
		"past the limit of 32":        {{strings.Repeat("g/", 32) + "x"}},
	} {
		for _, names := range lists {
			file := &format.File{}
			for _, name := range names {
				file.Tensors = append(file.Tensors, &format.Tensor{Name: name, Type: tensor.Uint8})
			}
			_, err := Format.Plan(file, format.WriteOptions{})
			formattest.WantError(t, err, want)
		}
	}
}

func TestConsolidatedMetadataKeepsAGroupsMembersTogether(t *testing.T) {
	stored := files{nodeFile: `{"zarr_format":3,"node_type":"group","consolidated_metadata":{"metadata":{}}}`}
	for _, path := range []string{"a", "a/deep", "b"} {
		stored[path+"/zarr.json"] = group3
		stored[path+"/x/zarr.json"] = array3[nodeFile]
	}
	file, data := mustRead(t, stored)
	all := mustWrite(t, Format, file, data, format.WriteOptions{}).member(nodeFile, consolidatedKey, "metadata")
	var positions []int
	for _, path := range []string{"a", "a/x", "a/deep", "a/deep/x", "b/x"} {
		positions = append(positions, strings.Index(all, `"`+path+`":`))
	}
	if positions[0] < 0 || !slices.IsSorted(positions) {
		t.Errorf("the members are at %v in %s", positions, all)
	}
}

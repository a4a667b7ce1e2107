package safetensors_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/safetensors"
	"github.com/tproc/tproc/tensor"
)

func build(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...)
}

func quantized(t testing.TB) []byte {
	file, data := formattest.Quantized()
	return formattest.Encode(t, safetensors.Format, file, data, format.WriteOptions{})
}

func TestCopyIsWhatTheOfficialWriterMakes(t *testing.T) {
	official := formattest.Contents(t, "testdata/official.safetensors")
	if !safetensors.Format.Sniff(official[:format.SniffBytes]) || safetensors.Format.Sniff(make([]byte, 16)) {
		t.Error("sniffed wrongly")
	}
	for _, in := range []store.Input{formattest.Bytes("x", official), formattest.Pipe(t, "-", official)} {
		file, data := formattest.Read(t, safetensors.Format, in)
		for _, x := range file.Tensors {
			if want, err := tensor.ParseType(x.Name); err == nil && x.Type != want {
				t.Errorf("tensor %q has type %v", x.Name, x.Type)
			}
		}
		slices.Reverse(file.Tensors)
		if got := formattest.Encode(t, safetensors.Format, file, data, format.WriteOptions{}); !bytes.Equal(got, official) {
			t.Errorf("got  %q\nwant %q", got, official)
		}
	}
}

func TestLooseHeaders(t *testing.T) {
	for header, want := range map[string]int{
		`{}`: 0, `{"__metadata__":null}`: 0,
		" {\n\"a\": {\"extra\": [{}], \"shape\": [ 0 ], \"data_offsets\": [0, 0], \"dtype\": \"U8\"}} \n": 1,
	} {
		if file, _ := formattest.Read(t, safetensors.Format, formattest.Bytes(header, build(header, ""))); len(file.Tensors) != want {
			t.Errorf("%s gave %d tensors", header, len(file.Tensors))
		}
	}
}

func TestQuantizationSurvives(t *testing.T) {
	want, wantData := formattest.Quantized()
	want.Metadata = []format.Pair{{Key: "z", Value: "1"}, {Key: "a", Value: "2"}}
	written := formattest.Encode(t, safetensors.Format, want, wantData, format.WriteOptions{})
	for name, stored := range map[string]bool{`"packed_scale"`: true, `"packed_zero_point"`: true, `"fp8_zero_point"`: false} {
		if bytes.Contains(written, []byte(name)) != stored {
			t.Errorf("%s stored: %v", name, !stored)
		}
	}
	got, gotData := formattest.Read(t, safetensors.Format, formattest.Bytes("x", written))
	formattest.WantSame(t, got, gotData, want, wantData)
	if !slices.Equal(got.Metadata, want.Metadata) {
		t.Errorf("got the metadata %v", got.Metadata)
	}
}

func TestReadRefusals(t *testing.T) {
	const a = `"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}`
	changed := func(from, to string) []byte { return build("{"+strings.Replace(a, from, to, 1)+"}", "xy") }
	edited := func(from, to string) []byte { return bytes.Replace(quantized(t), []byte(from), []byte(to), 1) }
	for _, c := range []struct {
		input []byte
		want  string
	}{
		{[]byte("abc"), "cut short inside"},
		{build("{}", "")[:9], "cut short inside"},
		{[]byte("\xff\xff\xff\xff\xff\xff\xff\xff{}"), "limit of 100 MB"},
		{[]byte("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"},
		{build("[]", ""), "expected a JSON object"},
		{build("{", ""), "ends early"},
		{build("{}{}", ""), "follows the closing brace"},
		{build("{\"\xff\":0}", ""), "not UTF-8"},
		{build("{"+a+"}", "x"), `cut short: tensor "a"`},
		{build("{"+a+"}", "xyz"), "1 bytes after"},
		{build("{"+a+","+a+"}", "xy"), `repeats the name "a"`},
		{build("{"+a+`,"b`+a[2:]+"}", "xy"), "overlap"},
		{build(`{"__metadata__":{"n":1}}`, ""), `"n" is not a string`},
		{build(`{"a":{"x":`+strings.Repeat("[", 20000), ""), "depth"},
		{build(`{"a":"`+strings.Repeat("x", 4<<20)+`"}`, ""), "raise memory"},
		{build(strings.Repeat(`"data_offsets"`, 100_000), ""), "raise memory"},
		{changed("[0,2]", "[1,3]"), "gaps"},
		{changed("[0,2]", "[0,1]"), "takes 2 bytes"},
		{changed("[0,2]", "[0]"), "two data_offsets"},
		{changed("[2]", "[null]"), "not a list of integers"},
		{changed("[2]", "[-2]"), "negative"},
		{changed("[2]", "[4294967296,4294967296]"), "limit of 4 PiB"},
		{changed("[2]", "["+strings.Repeat("1,", 32)+"2]"), "limit of 32"},
		{changed("U8", "F6_E2M3"), "whole F6_E2M3 blocks"},
		{changed("U8", "U7"), `"U7" is unknown`},
		{edited(`version\":1`, `version\":2`), "use a newer tproc"},
		{edited(`"packed_scale"`, `"packed_SCALE"`), "scales that are not there"},
		{edited(`[2,3]`, `[2,5]`), "codes of uint8 [2, 3], not uint8 [2, 2]"},
		{edited(`[1,2]`, `[0,2]`), "does not divide up"},
	} {
		_, err := safetensors.Format.Read(t.Context(), formattest.Bytes("x", c.input), formattest.Options())
		formattest.WantError(t, err, c.want)
	}
	many := formattest.Bytes("x", build(strings.Repeat(`"data_offsets"`, format.MaxTensors+1), ""))
	_, err := safetensors.Format.Read(t.Context(), many, format.ReadOptions{})
	formattest.WantError(t, err, "limit of 1000000")
	_, _, err = formattest.TryRead(t, safetensors.Format, formattest.Pipe(t, "-", build("{"+a+"}", "xyz")), format.ReadOptions{})
	formattest.WantError(t, err, "goes on after")
}

func TestPlanRefusals(t *testing.T) {
	for want, extra := range map[string]format.Tensor{
		`need the name "packed_scale"`:   {Name: "packed_scale", Type: tensor.Int8},
		`need the name "fp8_zero_point"`: {Name: "fp8_zero_point", Type: tensor.Int8},
		`two tensors are named "plain"`:  {Name: "plain", Type: tensor.Int8},
		`named "__metadata__"`:           {Name: "__metadata__", Type: tensor.Int8},
		`named "\xff"`:                   {Name: "\xff", Type: tensor.Int8},
		"no type for <U3":                {Name: "text", Type: tensor.Opaque("<U3", 12)},
		"add the dequantize stage":       {Name: "blocks", Type: tensor.Blocks("q4_0", 32, 18), Shape: tensor.Shape{32}},
		"limit of 4 PiB":                 {Name: "huge", Type: tensor.Int8, Shape: tensor.Shape{tensor.MaxBytes}},
	} {
		file, _ := formattest.Quantized()
		file.Tensors = append(file.Tensors, &extra)
		_, err := safetensors.Format.Plan(file, format.WriteOptions{})
		formattest.WantError(t, err, want)
	}
}

func TestCorpus(t *testing.T) {
	paths := append(formattest.Corpus(t, "safetensors/*/*.safetensors"), formattest.Corpus(t, "safetensors/*/*/*.safetensors")...)
	for _, path := range paths {
		given := formattest.Contents(t, path)
		file, data := formattest.Read(t, safetensors.Format, formattest.Bytes(path, given))
		if !bytes.Equal(formattest.Encode(t, safetensors.Format, file, data, format.WriteOptions{}), given) {
			t.Errorf("a copy of %s differs from it", path)
		}
	}
}

func FuzzRead(f *testing.F) {
	formattest.Fuzz(f, safetensors.Format, formattest.Contents(f, "testdata/official.safetensors"), quantized(f),
		build(`{"__metadata__":{"k":"v"},"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}`, "xy"))
}

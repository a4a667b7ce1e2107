package gguf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/kernels/ggml"
	"github.com/tproc/tproc/tensor"
)

// sample has keys of every sort and plain tensors. With many words, its vocabulary is too long to hold.
func sample(words int) fields {
	vocabulary := fields{"words", uint32(9), uint32(8), uint64(words)}
	for i := range words {
		vocabulary = append(vocabulary, fmt.Sprint("word", i))
	}
	return fields{
		start(3, 9),
		textKey("general.architecture", "test"),
		uintKey("general.file_type", 1),
		uintKey("general.alignment", 64),
		vocabulary,
		"i16", uint32(3), int16(-2),
		"u64", uint32(10), uint64(math.MaxUint64),
		"f32", uint32(6), float32(0.1),
		"bool", uint32(7), true,
		"nested", uint32(9), uint32(9), uint64(2), fields{uint32(2), uint64(2), []uint16{1, 2}}, fields{uint32(8), uint64(1), "x"},
		described("w", 1, 0, 3, 2), described("empty", 0, 64, 0), described("n", 26, 64), padTo(64),
		[]uint16{1, 2, 3, 4, 5, 6}, padTo(64), int32(-7), padTo(64),
	}
}

func TestRead(t *testing.T) {
	file := readBytes(t, sample(3).bytes())
	want := map[string]string{
		"general.architecture": "test", "general.file_type": "1", "general.alignment": "64",
		"i16": "-2", "u64": "18446744073709551615", "f32": "0.1", "bool": "true",
	}
	if got := metadata(file); !maps.Equal(got, want) {
		t.Errorf("the metadata is %v", got)
	}
	var got []string
	for _, each := range file.Tensors {
		data, err := formattest.ReadAll(each)
		got = append(got, fmt.Sprintf("%s %v %v %x %v", each.Name, each.Type, each.Shape, data, err))
	}
	if !slices.Equal(got, []string{"w float16 [2, 3] 010002000300040005000600 <nil>", "empty float32 [0]  <nil>",
		"n int32 [] f9ffffff <nil>"}) {
		t.Errorf("the tensors are %q", got)
	}
}

func TestCopyGivesVersion3LittleEndian(t *testing.T) {
	for _, words := range []int{0, 1000, 2100, 4200, 20000} { // around the held size and the window
		want := sample(words).bytes()
		version2 := slices.Clone(want)
		version2[4] = 2
		for name, data := range map[string][]byte{"same": want, "version 2": version2,
			"big-endian": sample(words).appendTo(nil, binary.BigEndian)} {
			if !bytes.Equal(written(t, readBytes(t, data)), want) {
				t.Errorf("%s, %d words: the copy differs", name, words)
			}
		}
	}
}

func TestValuesAcrossTheWindow(t *testing.T) {
	keys := fields{start(0, 300)}
	for i := range 300 {
		keys = append(keys, textKey(fmt.Sprint("key", i), strings.Repeat(string(rune('a'+i%26)), 7*i)))
	}
	want := append(keys, padTo(32)).bytes()
	if !bytes.Equal(written(t, readBytes(t, want)), want) {
		t.Error("the copy differs")
	}
}

func TestPipe(t *testing.T) {
	want := sample(20000).bytes()
	in := store.NewPipeInput(t.Context(), "-", bytes.NewReader(want), store.NewScratchSpace(t.TempDir(), 1<<10))
	defer func() { _ = in.Close() }()
	file, err := Format.Read(t.Context(), in, format.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(written(t, file), want) {
		t.Error("the copy differs")
	}
}

func TestMemory(t *testing.T) {
	options := format.ReadOptions{Memory: 16 << 10}
	if _, err := Format.Read(t.Context(), formattest.Bytes("", sample(20000).bytes()), options); err != nil {
		t.Errorf("a vocabulary counts against the budget: %v", err)
	}
	_, err := Format.Read(t.Context(), formattest.Bytes("", sample(20000).appendTo(nil, binary.BigEndian)), options)
	wantError(t, err, "raise memory")
}

func damaged() map[string]fields {
	one := func(description fields) fields { return fields{start(1, 0), description, padTo(32), make([]byte, 64)} }
	two := func(a, b fields) fields { return fields{start(2, 0), a, b, padTo(32), make([]byte, 128)} }
	return map[string]fields{
		"does not start with GGUF":    {[]byte("GGML"), uint32(3)},
		"version 1 is not supported":  {[]byte("GGUF"), uint32(1)},
		"tensors are past the limit":  start(1<<40, 0),
		"keys are past the limit":     start(0, math.MaxUint64),
		"name are past the limit":     {start(0, 1), uint64(1 << 20)},
		"past the limit of 256 MiB":   {start(0, 1), "k", uint32(9), uint32(12), uint64(1 << 61)},
		"cut short inside its header": {start(0, 1), "k", uint32(9), uint32(8), uint64(1 << 20)},
		"unknown type 13":             {start(0, 1), "k", uint32(13), uint64(0)},
		"nested past the limit":       {start(0, 1), "k", uint32(9), slices.Repeat(fields{uint32(9), uint64(1)}, 20)},
		`key "k" appears twice`:       {start(0, 2), uintKey("k", 1), uintKey("k", 2)},
		"power of two":                {start(0, 1), uintKey("general.alignment", 24)},
		"must be a uint32":            {start(0, 1), textKey("general.alignment", "32")},
		"at most 1048576":             {start(0, 1), uintKey("general.alignment", 1<<31)},
		"has no name":                 one(described("", 0, 0, 1)),
		"rank 33":                     one(described("w", 0, 0, make([]uint64, 33)...)),
		"type 99 is unknown":          one(described("w", 99, 0, 1)),
		"do not fill q8_0 blocks":     one(described("w", 8, 0, 16, 2)),
		"float32 is past the limit":   one(described("w", 0, 0, 1<<32, 1<<32)),
		"int8 is past the limit":      one(described("w", 24, 0, math.MaxUint64)),
		"offset is past the limit":    one(described("w", 0, math.MaxUint64-31, 1)),
		"no multiple of the align":    one(described("w", 0, 4, 1)),
		`cut short inside tensor "w"`: one(described("w", 0, 0, 17)),
		`tensor "w" appears twice`:    two(described("w", 0, 0, 1), described("w", 0, 32, 1)),
		"overlaps another":            two(described("a", 0, 32, 1), described("b", 0, 0, 9)),
	}
}

func TestDamagedFiles(t *testing.T) {
	for message, file := range damaged() {
		_, err := Format.Read(t.Context(), formattest.Bytes("", file.bytes()), format.ReadOptions{})
		wantError(t, err, message)
	}
	whole := sample(3).bytes()
	for length := range len(whole) - 60 { // the rest is padding
		_, err := Format.Read(t.Context(), formattest.Bytes("", whole[:length]), format.ReadOptions{})
		wantError(t, err, "cut short")
	}
}

func TestUnknownTypeCanBeLeftOut(t *testing.T) {
	data := fields{start(2, 0), described("new", 99, 0, 1), described("w", 0, 32, 1), padTo(32), make([]byte, 64)}.bytes()
	file, err := Format.Read(t.Context(), formattest.Bytes("", data),
		format.ReadOptions{Take: func(name string) bool { return name == "w" }})
	if err != nil || len(file.Tensors) != 1 || file.Tensors[0].Name != "w" {
		t.Fatalf("got %v, %v", file, err)
	}
}

func TestFileTypeFollowsTheTensors(t *testing.T) {
	for element, want := range map[tensor.Type]string{tensor.Float16: "1", tensor.Float32: "0", tensor.BFloat16: "32",
		tensor.Float64: ""} {
		file := readBytes(t, sample(3).bytes())
		file.Tensors[0] = &format.Tensor{Name: "w", Type: element, Shape: tensor.Shape{2, 3}}
		if got := metadata(readBytes(t, written(t, file)))["general.file_type"]; got != want {
			t.Errorf("%v: general.file_type is %q, not %q", element, got, want)
		}
		if got := metadata(&format.File{Metadata: file.Native.(Header).pairs()})["general.file_type"]; got != "1" {
			t.Errorf("%v: writing changed the input's header", element)
		}
	}
}

func TestWriteTensorsOfAnotherFormat(t *testing.T) {
	file := &format.File{
		Tensors: []*format.Tensor{{Name: "w", Type: tensor.Int16, Shape: tensor.Shape{2, 3}}},
		Metadata: []format.Pair{{Key: "format", Value: "pt"}, {Key: "general.alignment", Value: "64"},
			{Key: "general.architecture", Value: "llama"}},
	}
	want := fields{
		start(1, 2), textKey("general.architecture", "unknown"), textKey("format", "pt"),
		described("w", 25, 0, 3, 2), padTo(32), make([]byte, 32),
	}.bytes()
	if got := written(t, file); !bytes.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestPlanRefuses(t *testing.T) {
	plain := &format.Tensor{Name: "w", Type: tensor.Float32}
	for message, tensors := range map[string][]*format.Tensor{
		"no type uint8":         {{Name: "w", Type: tensor.Uint8}},
		"at most 63 bytes":      {{Name: strings.Repeat("w", 64), Type: tensor.Int8}},
		"rank 4 at most":        {{Name: "w", Type: tensor.Int8, Shape: tensor.Shape{1, 1, 1, 1, 1}}},
		"rows of 16 values":     {{Name: "w", Type: ggml.Q80, Shape: tensor.Shape{2, 16}}},
		"no place for the scal": {{Name: "w", Type: tensor.Int8, Quant: &format.Quant{Code: tensor.Int8}}},
		"two tensors are named": {plain, plain},
	} {
		_, err := Format.Plan(&format.File{Tensors: tensors}, format.WriteOptions{})
		wantError(t, err, message)
	}
}

// FuzzRead also checks that what can be read and written is read back, and then written, the same.
func FuzzRead(f *testing.F) {
	f.Add(sample(3).bytes())
	f.Add(sample(3).appendTo(nil, binary.BigEndian))
	f.Add(fields{start(1, 2), textKey("general.architecture", "llama"), uintKey("llama.block_count", 1),
		described("blk.0.ffn_down.weight", 1, 0, 32, 2), padTo(32), make([]byte, 128)}.bytes())
	f.Add(part(0, 2, 1, "a").bytes())
	for _, file := range damaged() {
		f.Add(file.bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := Format.Read(t.Context(), formattest.Bytes("", data), format.ReadOptions{Memory: 1 << 20})
		if err != nil {
			return
		}
		_, _ = SplitPaths("m-00001-of-00002.gguf", file)
		if _, err := Format.Plan(file, format.WriteOptions{}); err != nil {
			return
		}
		first := written(t, file)
		if !bytes.Equal(written(t, readBytes(t, first)), first) {
			t.Fatal("the second copy differs from the first")
		}
	})
}

package gguf

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
)

func corpusFile(t *testing.T, name string) []byte {
	t.Helper()
	folder := os.Getenv("TPROC_CORPUS")
	if folder == "" {
		t.Skip("TPROC_CORPUS is not set")
	}
	data, err := os.ReadFile(filepath.Join(folder, "gguf", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// The shapes and values are those that Python's gguf reads. Tensor i is filled with 100+i.
func TestCorpus(t *testing.T) {
	for name, want := range map[string]string{
		"model-runner/dummy.gguf":  "[2][8][6, 6][4, 8][4, 6][3][3, 5, 4][2][3, 4, 1][4]",
		"zackshen/test-le-v3.gguf": "[32][64][96]",
		"zackshen/test-be-v3.gguf": "[32][64][96]",
	} {
		shapes := ""
		for i, each := range readBytes(t, corpusFile(t, name)).Tensors {
			shapes += each.Shape.String()
			values := fields{slices.Repeat([]float32{float32(100 + i)}, int(each.Shape.Count()))}
			if data, err := formattest.ReadAll(each); err != nil || !bytes.Equal(data, values.bytes()) {
				t.Errorf("%s: tensor %d is %x, %v", name, i, data, err)
			}
		}
		if shapes != want {
			t.Errorf("%s: the shapes are %s", name, shapes)
		}
	}
}

func TestCorpusMetadata(t *testing.T) {
	got := metadata(readBytes(t, corpusFile(t, "model-runner/dummy.gguf")))
	for key, want := range map[string]any{
		"uint8": 18, "int8": -19, "uint16": 4660, "int16": -4661, "uint32": 305419896, "int32": -305419897,
		"uint64": int64(1311768467463790320), "int64": int64(-1311768467463790321),
		"float32": "0.12345679", "float64": "0.12345678901234568", "bool": true, "string": "hello world",
	} {
		if value := got["some.parameter."+key]; value != fmt.Sprint(want) {
			t.Errorf("%s is %q, not %v", key, value, want)
		}
	}
	if got := metadata(readBytes(t, corpusFile(t, "zackshen/test-be-v3.gguf"))); got["answer"] != "42" ||
		got["answer_in_float"] != "42" {
		t.Errorf("the big-endian metadata is %v", got)
	}
}

func TestCorpusCopies(t *testing.T) {
	for _, name := range []string{"model-runner/dummy.gguf", "model-runner/dummy-00001-of-00002.gguf", "zackshen/test-le-v3.gguf"} {
		if want := corpusFile(t, name); !bytes.Equal(written(t, readBytes(t, want)), want) {
			t.Errorf("%s: the copy differs", name)
		}
	}
}

func TestCorpusPartsMergeToTheWholeFile(t *testing.T) {
	const first = "model-runner/dummy-00001-of-00002.gguf"
	paths, err := SplitPaths(first, readBytes(t, corpusFile(t, first)))
	if err != nil {
		t.Fatal(err)
	}
	var parts []*format.File
	for _, path := range paths {
		parts = append(parts, readBytes(t, corpusFile(t, path)))
	}
	whole, err := Merge(parts)
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(written(t, whole), corpusFile(t, "model-runner/dummy.gguf")) {
		t.Error("the merged file differs")
	}
}

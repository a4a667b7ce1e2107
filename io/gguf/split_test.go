package gguf

import (
	"slices"
	"testing"

	"github.com/tproc/tproc/io/format"
)

func part(index, count uint16, tensors int32, name string) fields {
	return fields{
		start(1, 3), "split.no", uint32(2), index, "split.count", uint32(2), count, "split.tensors.count", uint32(5), tensors,
		described(name, 0, 0, 1), padTo(32), float32(1),
	}
}

func TestSplitPaths(t *testing.T) {
	second := readBytes(t, part(1, 2, 2, "b").bytes())
	paths, err := SplitPaths("s3://b/m-00002-of-00002.gguf", second)
	if err != nil || !slices.Equal(paths, []string{"s3://b/m-00001-of-00002.gguf", "s3://b/m-00002-of-00002.gguf"}) {
		t.Errorf("got %q, %v", paths, err)
	}
	_, err = SplitPaths("m.gguf", second)
	wantError(t, err, "must end in -00002-of-00002.gguf")
	_, err = SplitPaths("m-00003-of-00002.gguf", readBytes(t, part(2, 2, 2, "b").bytes()))
	wantError(t, err, "describe no part")
	// llama-gguf-split leaves a count of 0 in what it has merged.
	for _, whole := range []*format.File{{}, readBytes(t, sample(1).bytes()), readBytes(t, part(0, 0, 1, "a").bytes())} {
		if paths, err := SplitPaths("m-00001-of-00002.gguf", whole); paths != nil || err != nil {
			t.Errorf("a whole file gives %q, %v", paths, err)
		}
	}
}

func TestMerge(t *testing.T) {
	closed := 0
	merge := func(parts ...fields) (*format.File, error) {
		var files []*format.File
		for _, p := range parts {
			file := readBytes(t, p.bytes())
			file.Close = func() error { closed++; return nil }
			files = append(files, file)
		}
		return Merge(files)
	}
	whole, err := merge(part(0, 2, 2, "a"), part(1, 2, 2, "b"))
	if err != nil || len(whole.Tensors) != 2 || len(whole.Metadata) != 0 || whole.Close() != nil || closed != 2 {
		t.Fatalf("got %v, %v; %d parts were closed", whole, err, closed)
	}
	for message, parts := range map[string][]fields{
		"says that it is part 2 of 2": {part(1, 2, 2, "b"), part(0, 2, 2, "a")},
		"says that it is part 1 of 2": {part(0, 2, 2, "a")},
		"should have 3":               {part(0, 2, 3, "a"), part(1, 2, 3, "b")},
		"is in two parts":             {part(0, 2, 2, "a"), part(1, 2, 2, "a")},
	} {
		_, err := merge(parts...)
		wantError(t, err, message)
	}
}

package pipeline_test

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/formats"
	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// This file adds a format, a store and a stage through their tables and public constructors, and changes no other package.

// memoryStore is a store that can only be read. Its keys are whole paths.
type memoryStore map[string][]byte

func (m memoryStore) Stat(_ context.Context, name string) (store.Entry, error) {
	content, ok := m[name]
	if !ok {
		return store.Entry{}, &fs.PathError{Op: "stat", Path: name, Err: fs.ErrNotExist}
	}
	return store.Entry{Size: int64(len(content)), Identity: name, Version: fmt.Sprint(crc32.ChecksumIEEE(content))}, nil
}

func (m memoryStore) Glob(_ context.Context, pattern string) (matches []string, _ error) {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		if matched, _ := path.Match(pattern, name); matched {
			matches = append(matches, name)
		}
	}
	return matches, nil
}

func (m memoryStore) Open(ctx context.Context, name string) (store.OpenInput, error) {
	entry, err := m.Stat(ctx, name)
	return memoryFile{formattest.Bytes(name, m[name]), entry}, err
}

func (memoryStore) Close() error { return nil }

type memoryFile struct {
	store.Input
	entry store.Entry
}

func (f memoryFile) Entry() store.Entry { return f.entry }
func (memoryFile) Verify() error        { return nil }
func (memoryFile) Close() error         { return nil }

var memory = memoryStore{}

func init() {
	formats.Register(new(formattest.Chunked(4, 3)))
	storage.Register(storage.Scheme{Prefix: "memory://", Open: func(storage.Options) store.Reader { return memory }})
}

const toyRows, toyColumns = 10, 7

// putToy stores a matrix in the toy format. The value of each element is its index times a factor.
func putToy(t *testing.T, name string, factor float32) {
	values := make([]float32, toyRows*toyColumns)
	for i := range values {
		values[i] = factor * float32(i)
	}
	var file bytes.Buffer
	p := pipeline.Pipeline{
		Input: pipeline.Input{
			Reader: bytes.NewReader(tensor.AsBytes(values)), Format: "raw", Type: tensor.Float32, Shape: tensor.Shape{toyRows, toyColumns},
		},
		Output: pipeline.Output{Writer: &file, Format: "toy"},
	}
	must.Get(p.Run(t.Context(), pipeline.Options{}))
	memory[name] = file.Bytes()
}

func floatsIn(t *testing.T, input pipeline.Input) []float32 {
	var raw bytes.Buffer
	p := pipeline.Pipeline{Input: input, Output: pipeline.Output{Writer: &raw, Format: "raw"}}
	must.Get(p.Run(t.Context(), pipeline.Options{}))
	values := make([]float32, raw.Len()/4)
	copy(tensor.AsBytes(values), raw.Bytes())
	return values
}

func TestAFormatAStoreAndAStageFromOutside(t *testing.T) {
	putToy(t, "memory://data/a.toy", 1)
	putToy(t, "memory://data/b.toy", 2)
	putToy(t, "memory://offsets.toy", 1000)
	add := stages.EachTensor("add", func(step *stages.Step, x *stages.Tensor) error {
		offsets, err := step.Open("memory://offsets.toy")
		if err != nil {
			return err
		}
		y, err := offsets.Tensor(offsets.Names()[0])
		if err != nil {
			return err
		}
		return x.MapWith(y, func(dst, x, y []float32) {
			for i := range dst {
				dst[i] = x[i] + y[i]
			}
		})
	})

	out := t.TempDir()
	p := pipeline.Pipeline{
		Input:  pipeline.Input{Paths: []string{"memory://data/*.toy"}},
		Stages: []stages.Stage{add, &stages.Transpose{Axes: []int{1, 0}}},
		Output: pipeline.Output{Path: out + "/"},
	}
	must.Get(p.Run(t.Context(), pipeline.Options{NoSync: true}))
	for name, factor := range map[string]float32{"a.toy": 1001, "b.toy": 1002} {
		var want []float32
		for column := range toyColumns {
			for row := range toyRows {
				want = append(want, factor*float32(row*toyColumns+column))
			}
		}
		if got := floatsIn(t, pipeline.Input{Paths: []string{name}, Dir: out}); !slices.Equal(got, want) {
			t.Errorf("%s holds %v, want %v", name, got, want)
		}
	}

	joined := floatsIn(t, pipeline.Input{Paths: []string{"memory://data/*.toy"}, Join: pipeline.Concat})
	if half := toyRows * toyColumns; len(joined) != 2*half || joined[half-1] != float32(half-1) || joined[2*half-1] != float32(2*(half-1)) {
		t.Errorf("the join holds %v", joined)
	}

	p.Output.Path = "memory://results/"
	if _, err := p.Run(t.Context(), pipeline.Options{}); err == nil || !strings.Contains(err.Error(), "can only be read") {
		t.Errorf("writing to the store gave %v", err)
	}
}

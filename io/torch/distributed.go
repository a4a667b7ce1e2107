package torch

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/parallel"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/pickle"
)

// The files of a distributed checkpoint. Each rank writes its chunks of the tensors to files of its own.
const (
	MetadataName    = ".metadata"
	ChunksExtension = ".distcp"
)

// Distributed is the wanted tensors of a checkpoint of torch.distributed.checkpoint, as its metadata describes them.
type Distributed struct {
	// Files hold their chunks. They are paths as the metadata gives them, which the caller must check.
	Files []string

	tensors []*sharded
	others  []string // the values that are not tensors
}

// ReadDistributed reads the metadata. It keeps only the tensors that the options take.
func ReadDistributed(ctx context.Context, in store.Input, options format.ReadOptions) (*Distributed, error) {
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	m, err := readMetadata(ctx, in, size, options)
	if err != nil {
		return nil, err
	}
	d := &Distributed{}
	byName, err := d.addTensors(m, options.Holding(m.held))
	if err != nil {
		return nil, err
	}
	for _, entry := range m.ranges {
		key, hasKey := folded[*chunkKey](&m.folder, entry.Key)
		at, hasRange := folded[*chunkRange](&m.folder, entry.Value)
		if !hasKey || !hasRange {
			return nil, errMetadata
		}
		if t := byName[*key.tensor]; t != nil {
			t.place(key.start, at)
		}
	}
	files := map[string]bool{}
	for _, t := range d.tensors {
		for _, c := range t.chunks {
			if err := c.checkRange(); err != nil {
				return nil, &errs.Error{Tensor: t.name, Err: err}
			}
			files[*c.file] = true
		}
	}
	d.Files = slices.SortedFunc(maps.Keys(files), store.NaturalCompare)
	return d, nil
}

func (d *Distributed) addTensors(m *metadata, options format.ReadOptions) (byName map[string]*sharded, err error) {
	byName = map[string]*sharded{}
	held := int64(0)
	for _, entry := range m.values {
		key, _ := entry.Key.(pickle.String)
		name := string(key)
		o, isObject := entry.Value.(*pickle.Object)
		switch {
		case name == "" || !isObject || byName[name] != nil:
			return nil, errMetadata
		case o.Class() == bytesClass:
			d.others = append(d.others, name)
			continue
		case !options.Takes(name):
			continue
		}
		t, err := m.describe(o)
		if err != nil {
			return nil, &errs.Error{Tensor: name, Err: withoutIt(err)}
		}
		t.name = name
		byName[name] = t
		d.tensors = append(d.tensors, t)
		const tensorBytes, chunkBytes = 200, 16
		held += tensorBytes + chunkBytes*int64(cap(t.chunks))
		if err := options.Afford(held, "its chunks"); err != nil {
			return nil, err
		}
	}
	return byName, format.CheckCount(int64(len(d.tensors)))
}

// Len is the number of tensors.
func (d *Distributed) Len() int { return len(d.tensors) }

// Memory is about how many bytes the chunks take once they are read, with their lazy arrays.
func (d *Distributed) Memory() (bytes int64) {
	for _, t := range d.tensors {
		bytes += t.memory()
	}
	return bytes
}

// Read finds the elements of each chunk in the Files, which are open, and puts the tensors together.
// It reads the headers of up to atOnce chunks at a time, and may be called once.
func (d *Distributed) Read(ctx context.Context, files map[string]store.Input, atOnce int, options format.ReadOptions) (*format.File, error) {
	options = options.WithDefaults()
	options.Memory = chunkMemory
	file := newFile(d.others)
	file.Held = d.Memory()
	file.Tensors = make([]*format.Tensor, len(d.tensors))
	err := parallel.ForEach(ctx, len(d.tensors), atOnce, func(i int) (err error) {
		t := d.tensors[i]
		read := func(c chunk) (*format.Tensor, error) {
			in := files[*c.file]
			part, err := t.readChunk(ctx, in, c, options)
			if err != nil {
				return nil, &errs.Error{File: in.Name(), Tensor: t.name, Err: fmt.Errorf("the chunk at %v: %w", c.box().Start, err)}
			}
			return part, nil
		}
		file.Tensors[i], err = t.assemble(read)
		t.chunks = nil // with many ranks they are most of the heap
		return err
	})
	return file, err
}

package torch

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/pickle"
	"github.com/tproc/tproc/tensor"
)

// The metadata of a distributed checkpoint is a pickle of dataclasses, with three objects for each chunk.
// As plain values those would take 2 KB, so each is folded into a struct as soon as it has been read.

const (
	metadataModule = "torch.distributed.checkpoint.metadata."
	metadataClass  = metadataModule + "Metadata"
	tensorClass    = metadataModule + "TensorStorageMetadata"
	bytesClass     = metadataModule + "BytesStorageMetadata"
	boxClass       = metadataModule + "ChunkStorageMetadata"
	keyClass       = metadataModule + "MetadataIndex"
	rangeClass     = "torch.distributed.checkpoint.filesystem._StorageInfo"
)

var errMetadata = errors.New("it does not describe a checkpoint as torch.distributed.checkpoint does")

// chunkBox is the elements of a tensor that a chunk holds: its offsets, and then its sizes.
type chunkBox struct{ numbers tensor.Shape }

func (b *chunkBox) box() format.Box {
	rank := len(b.numbers) / 2
	return format.Box{Start: b.numbers[:rank], Shape: b.numbers[rank:]}
}

// chunkKey names a chunk by its tensor and its offsets.
type chunkKey struct {
	tensor *string
	start  tensor.Shape
}

// chunkRange is where the file that torch.save made of a chunk lies.
type chunkRange struct {
	file           *string
	offset, length int64
	transformed    bool // as by compression
}

// Class implements pickle.Value.
func (*chunkBox) Class() string { return boxClass }

// Class implements pickle.Value.
func (*chunkKey) Class() string { return keyClass }

// Class implements pickle.Value.
func (*chunkRange) Class() string { return rangeClass }

// folder folds objects. It keeps one copy of each name, which the pickle repeats for every rank.
type folder struct{ names map[pickle.String]*string }

// fold is a pickle.Options.Fold.
func (f *folder) fold(o *pickle.Object) (pickle.Value, int64) {
	const structBytes, numberBytes = 32, 8
	switch o.Class() {
	case boxClass:
		start, hasStart := naturals(o.Attribute("offsets"))
		shape, hasShape := naturals(o.Attribute("sizes"))
		if hasStart && hasShape && len(start) == len(shape) {
			return &chunkBox{slices.Concat(start, shape)}, structBytes + 2*numberBytes*int64(len(start))
		}
	case keyClass:
		name, bytes := f.intern(o.Attribute("fqn"))
		start, _ := naturals(o.Attribute("offset")) // a value that is not a tensor has none
		if name != nil {
			return &chunkKey{name, start}, bytes + structBytes + numberBytes*int64(len(start))
		}
	case rangeClass:
		file, bytes := f.intern(o.Attribute("relative_path"))
		numbers, hasNumbers := naturals(&pickle.Tuple{Items: []pickle.Value{o.Attribute("offset"), o.Attribute("length")}})
		transforms, _ := pickle.Items(o.Attribute("transform_descriptors"))
		if file != nil && hasNumbers {
			return &chunkRange{file, numbers[0], numbers[1], len(transforms) > 0}, bytes + structBytes
		}
	}
	return nil, 0
}

// intern gives the one copy of a str, or nil for another value, and the bytes that it has newly taken.
func (f *folder) intern(value pickle.Value) (name *string, bytes int64) {
	const entryBytes = 80
	text, ok := value.(pickle.String)
	if !ok {
		return nil, 0
	}
	if f.names[text] == nil {
		f.names[text] = new(string(text))
		bytes = entryBytes + int64(len(text))
	}
	return f.names[text], bytes
}

// folded gives a value as a struct. It folds an object that the pickle uses twice, which has been left as it was.
func folded[T pickle.Value](f *folder, value pickle.Value) (result T, ok bool) {
	if o, isObject := value.(*pickle.Object); isObject {
		value, _ = f.fold(o)
	}
	result, ok = value.(T)
	return result, ok
}

// metadata is the two tables of a checkpoint.
type metadata struct {
	folder
	values []pickle.Entry // by name: each tensor's type, shape and boxes
	ranges []pickle.Entry // by chunkKey
	held   int64
}

func readMetadata(ctx context.Context, in io.ReaderAt, size int64, options format.ReadOptions) (*metadata, error) {
	m := &metadata{folder: folder{names: map[pickle.String]*string{}}}
	source := func(read func(io.Reader) error) error { return read(io.NewSectionReader(in, 0, size)) }
	loaded, err := pickle.Load(ctx, source, pickle.Options{Afford: affordPickle(options), Fold: m.fold})
	if err != nil {
		return nil, err
	}
	root, ok := loaded.Value.(*pickle.Object)
	if !ok || root.Class() != metadataClass {
		return nil, errMetadata
	}
	var hasValues, hasRanges bool
	m.values, hasValues = pickle.Entries(root.Attribute("state_dict_metadata"))
	m.ranges, hasRanges = pickle.Entries(root.Attribute("storage_data"))
	if !hasValues || !hasRanges {
		return nil, errMetadata
	}
	m.held = loaded.Held
	return m, nil
}

// describe reads a TensorStorageMetadata.
func (m *metadata) describe(o *pickle.Object) (t *sharded, err error) {
	properties, hasProperties := o.Attribute("properties").(*pickle.Object)
	shape, hasShape := naturals(o.Attribute("size"))
	boxes, hasBoxes := pickle.Items(o.Attribute("chunks"))
	if o.Class() != tensorClass || !hasProperties || !hasShape || !hasBoxes {
		return nil, errMetadata
	}
	// Newer versions write the properties as a tuple.
	typeName := properties.Attribute("dtype")
	if state, _ := pickle.Items(properties.State); len(state) > 0 {
		typeName = state[0]
	}
	t = &sharded{shape: shape, chunks: make([]chunk, 0, len(boxes))}
	if t.dtype, err = dtypeNamed(typeName); err != nil {
		return nil, err
	}
	if _, err := shape.Bytes(t.dtype.Type); err != nil {
		return nil, err
	}
	for _, value := range boxes {
		box, ok := folded[*chunkBox](&m.folder, value)
		if !ok {
			return nil, errMetadata
		}
		t.chunks = append(t.chunks, chunk{chunkBox: box})
	}
	return t, t.checkChunks()
}

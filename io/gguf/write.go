package gguf

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// What ggml's loader takes, which is less than the specification allows.
const (
	maxWrittenName = 63
	maxWrittenRank = 4
)

func plan(file *format.File, options format.WriteOptions) (*format.Layout, error) {
	if err := options.Uncompressed("gguf"); err != nil {
		return nil, err
	}
	h := headerFor(file).withOriginalShapes(file.Tensors)
	if len(file.Tensors) > maxTensors || len(h.entries) > maxKeys {
		return nil, fmt.Errorf("%d tensors and %d keys are past the limits of %d and %d",
			len(file.Tensors), len(h.entries), maxTensors, maxKeys)
	}
	tensors := file.Tensors
	if h.order != nil {
		tensors = slices.SortedFunc(slices.Values(tensors), func(a, b *format.Tensor) int { return h.order(a.Name, b.Name) })
	}
	descriptions, err := h.describe(tensors)
	if err != nil {
		return nil, err
	}
	var pieces format.Pieces
	h.addKeys(&pieces, len(tensors))
	pieces.Add(descriptions)
	zeros := make([]byte, h.alignment)
	pad := func() { pieces.Add(zeros[:alignUp(pieces.Size(), h.alignment)-pieces.Size()]) }
	pad()
	for _, t := range tensors {
		pieces.AddTensor(t)
		pad()
	}
	return pieces.Layout(), nil
}

// headerFor gives the keys to write: those of the GGUF input, if any, and other text metadata as strings.
func headerFor(file *format.File) Header {
	h, native := file.Native.(Header)
	if !native {
		return foreignHeader(file)
	}
	h = h.withText(file.Metadata)
	now := mainType(file.Tensors)
	at := slices.IndexFunc(h.entries, func(e entry) bool { return e.key == keyFileType })
	if at < 0 || now == h.mainType {
		return h
	}
	row, _ := rowOf(now)
	if row.fileType == noFileType {
		return h.without(keyFileType)
	}
	h.entries[at] = uint32Entry(keyFileType, uint32(row.fileType))
	return h
}

func foreignHeader(file *format.File) Header {
	h := Header{alignment: defaultAlignment, entries: []entry{stringEntry(keyArchitecture, noArchitecture)}}
	h = h.withText(file.Metadata)
	if slices.ContainsFunc(file.Tensors, func(t *format.Tensor) bool { return isBlocks(t.Type) }) {
		h = h.withLast(uint32Entry(keyQuantizationVersion, quantizationVersion))
	}
	return h
}

// withText adds the pairs whose keys are new, except those that describe the layout of another file.
func (h Header) withText(pairs []format.Pair) Header {
	taken := map[string]bool{
		"": true, keyAlignment: true, keyFileType: true, keyQuantizationVersion: true,
		keySplitIndex: true, keySplitCount: true, keySplitTensors: true,
	}
	for _, e := range h.entries {
		taken[e.key] = true
	}
	h.entries = slices.Clone(h.entries)
	for _, pair := range pairs {
		if !taken[pair.Key] {
			taken[pair.Key] = true
			h.entries = append(h.entries, stringEntry(pair.Key, pair.Value))
		}
	}
	return h
}

// addKeys lays out the file up to the tensors' descriptions.
func (h Header) addKeys(pieces *format.Pieces, tensors int) {
	pending := little.AppendUint32([]byte(magic), 3)
	pending = little.AppendUint64(pending, uint64(tensors))
	pending = little.AppendUint64(pending, uint64(len(h.entries)))
	for _, e := range h.entries {
		pending = little.AppendUint32(appendString(pending, e.key), uint32(e.kind))
		if e.value != nil && len(e.value) <= maxHeldBytes {
			pending = append(pending, e.value...)
			continue
		}
		pieces.Add(pending)
		pending = nil
		if e.value != nil {
			pieces.Add(e.value)
		} else {
			pieces.AddRange(e.source, e.offset, e.length)
		}
	}
	pieces.Add(pending)
}

func (h Header) describe(tensors []*format.Tensor) ([]byte, error) {
	var out []byte
	var offset int64
	seen := make(map[string]bool, len(tensors))
	for _, t := range tensors {
		t = asStored(t)
		id, err := writableType(t)
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		if seen[t.Name] {
			return nil, fmt.Errorf("two tensors are named %q", t.Name)
		}
		seen[t.Name] = true
		shape := t.Shape
		if h.order != nil {
			shape = withoutLeadingOnes(shape)
		}
		out = little.AppendUint32(appendString(out, t.Name), uint32(len(shape)))
		for _, extent := range slices.Backward(shape) {
			out = little.AppendUint64(out, uint64(extent))
		}
		out = little.AppendUint64(little.AppendUint32(out, id), uint64(offset))
		offset += alignUp(t.Bytes(), h.alignment)
		if offset > tensor.MaxBytes {
			return nil, fmt.Errorf("tensor %q ends past the limit of 4 PiB", t.Name)
		}
	}
	return out, nil
}

func writableType(t *format.Tensor) (id uint32, err error) {
	row, known := rowOf(t.Type)
	switch {
	case t.Quant != nil:
		return 0, fmt.Errorf("gguf has no place for the scales of %v codes; dequantize it, or write safetensors", t.Quant.Code)
	case !known:
		return 0, fmt.Errorf("gguf has no type %v; cast it to a signed integer or to a float of 16 bits or more", t.Type)
	case len(t.Name) > maxWrittenName:
		return 0, fmt.Errorf("ggml loads names of at most %d bytes, not %d; rename it", maxWrittenName, len(t.Name))
	case len(t.Shape) > maxWrittenRank:
		return 0, fmt.Errorf("ggml loads tensors of rank %d at most, not %d; reshape it", maxWrittenRank, len(t.Shape))
	}
	return row.id, checkRows(t)
}

// withoutLeadingOnes is a shape as ggml reports it: it pads every shape to rank 4, and so cannot tell [1, n] from [n].
func withoutLeadingOnes(shape tensor.Shape) tensor.Shape {
	if len(shape) == 0 {
		return tensor.Shape{1}
	}
	for len(shape) > 1 && shape[0] == 1 {
		shape = shape[1:]
	}
	return shape
}

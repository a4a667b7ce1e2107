package gguf

import (
	"encoding/binary"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	keyArchitecture        = "general.architecture"
	keyAlignment           = "general.alignment"
	keyFileType            = "general.file_type"
	keyQuantizationVersion = "general.quantization_version"
	keySplitIndex          = "split.no"
	keySplitCount          = "split.count"
	keySplitTensors        = "split.tensors.count"

	quantizationVersion = 2
	// noArchitecture fills the required key in a file of tensors that came from another format.
	noArchitecture = "unknown"
)

var little = binary.LittleEndian

// kind is the type of a metadata value.
type kind uint32

const (
	kindUint8 kind = iota
	kindInt8
	kindUint16
	kindInt16
	kindUint32
	kindInt32
	kindFloat32
	kindBool
	kindString
	kindArray
	kindUint64
	kindInt64
	kindFloat64
)

// width is the size of a number or bool, and 0 for any other kind.
func (k kind) width() int {
	switch k {
	case kindUint8, kindInt8, kindBool:
		return 1
	case kindUint16, kindInt16:
		return 2
	case kindUint32, kindInt32, kindFloat32:
		return 4
	case kindUint64, kindInt64, kindFloat64:
		return 8
	}
	return 0
}

// arrayHead is the size of what precedes an array's elements: their kind and their count.
const arrayHead = 12

// entry is a key and its value, encoded little-endian as in a file.
type entry struct {
	key   string
	kind  kind
	value []byte // nil if the value was left in the input
	// Where the value lies in the input.
	source         io.ReaderAt
	offset, length int64
}

func uint32Entry(key string, value uint32) entry {
	return entry{key: key, kind: kindUint32, value: little.AppendUint32(nil, value)}
}

func stringEntry(key, value string) entry {
	return entry{key: key, kind: kindString, value: appendString(nil, value)}
}

func appendString(to []byte, s string) []byte {
	return append(little.AppendUint64(to, uint64(len(s))), s...)
}

// integer reads an integer. Of an array of them, which holds a setting for each layer, it reads the first.
func (e entry) integer() (int64, bool) {
	of, value := e.kind, e.value
	if of == kindArray && len(value) > arrayHead {
		of, value = kind(little.Uint32(value)), value[arrayHead:]
	}
	var word [8]byte
	copy(word[:of.width()], value)
	bits := int64(little.Uint64(word[:]))
	spare := 64 - 8*of.width()
	switch of {
	case kindUint8, kindUint16, kindUint32, kindUint64:
		return bits, bits >= 0
	case kindInt8, kindInt16, kindInt32, kindInt64:
		return bits << spare >> spare, true
	}
	return 0, false
}

// text formats the value. It reports false for an array, and for a string so long that it was left in the input.
func (e entry) text() (string, bool) {
	if e.value == nil || e.kind == kindArray {
		return "", false
	}
	switch e.kind {
	case kindString:
		return string(e.value[8:]), true
	case kindBool:
		return strconv.FormatBool(e.value[0] != 0), true
	case kindFloat32:
		return strconv.FormatFloat(float64(math.Float32frombits(little.Uint32(e.value))), 'g', -1, 32), true
	case kindFloat64:
		return strconv.FormatFloat(math.Float64frombits(little.Uint64(e.value)), 'g', -1, 64), true
	case kindUint64:
		return strconv.FormatUint(little.Uint64(e.value), 10), true
	}
	n, ok := e.integer()
	return strconv.FormatInt(n, 10), ok
}

// Header is the File.Native of a GGUF file. Methods that change it return a copy.
type Header struct {
	entries   []entry
	alignment int64
	tensors   int64       // how many the file has, including any that were not read
	mainType  tensor.Type // of the tensors that general.file_type describes
	// order, if set, sorts the tensors by name as they are written, and their shapes lose their leading ones.
	order func(a, b string) int
}

// FormatName implements format.Native.
func (Header) FormatName() string { return "gguf" }

func (h Header) find(key string) (entry, bool) {
	for _, e := range h.entries {
		if e.key == key {
			return e, true
		}
	}
	return entry{}, false
}

// Architecture is the model's architecture, such as "llama". It is empty for a file that only holds tensors.
func (h Header) Architecture() string {
	e, _ := h.find(keyArchitecture)
	if name, _ := e.text(); name != noArchitecture {
		return name
	}
	return ""
}

// Quantized gives the header of a whole model after quantization, as llama-quantize writes it: general.file_type names
// base, and the tensors are sorted by order. The tensors must have their new types.
func (h Header) Quantized(base tensor.Type, tensors []*format.Tensor, order func(a, b string) int) Header {
	row, _ := rowOf(base)
	h = h.withoutSplit().
		withLast(uint32Entry(keyQuantizationVersion, quantizationVersion)).
		withLast(uint32Entry(keyFileType, uint32(row.fileType)))
	h.order = order
	h.mainType = mainType(tensors)
	return h
}

// Integer gives the value of a key if it is an integer, or the first element if it is an array of them.
func (h Header) Integer(key string) (int64, bool) {
	if e, ok := h.find(key); ok {
		return e.integer()
	}
	return 0, false
}

func (h Header) without(keys ...string) Header {
	h.entries = slices.DeleteFunc(slices.Clone(h.entries), func(e entry) bool { return slices.Contains(keys, e.key) })
	return h
}

func (h Header) withoutSplit() Header {
	return h.without(keySplitIndex, keySplitCount, keySplitTensors)
}

// withLast puts an entry at the end, in place of any with its key.
func (h Header) withLast(e entry) Header {
	h = h.without(e.key)
	h.entries = append(h.entries, e)
	return h
}

func (h Header) pairs() []format.Pair {
	var pairs []format.Pair
	for _, e := range h.entries {
		if text, ok := e.text(); ok {
			pairs = append(pairs, format.Pair{Key: e.key, Value: text})
		}
	}
	return pairs
}

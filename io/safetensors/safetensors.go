// Package safetensors reads and writes Hugging Face's safetensors files.
package safetensors

import (
	"bytes"
	"encoding/binary"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	lengthBytes    = 8
	maxHeaderBytes = 100_000_000 // as in the official reader
	metadataKey    = "__metadata__"
)

// Format reads any valid file, and writes the same bytes as the official library.
var Format = format.Format{Name: "safetensors", Extensions: []string{".safetensors"}, Checkpoints: true, Sniff: sniff, Read: read, Plan: plan}

func sniff(head []byte) bool {
	if len(head) <= lengthBytes || binary.LittleEndian.Uint64(head) > maxHeaderBytes || head[lengthBytes] != '{' {
		return false
	}
	rest := bytes.TrimLeft(head[lengthBytes+1:], " \t\r\n")
	return len(rest) > 0 && (rest[0] == '"' || rest[0] == '}')
}

type dtype struct {
	name string
	tensor.Type
}

// dtypes lists the types in the order that the official writer stores them: widest first, which aligns them all.
func dtypes() [22]dtype {
	opaque := func(name string, values, size int) dtype { return dtype{name, tensor.Blocks(name, values, size)} }
	return [...]dtype{
		{"U64", tensor.Uint64}, {"I64", tensor.Int64}, {"F64", tensor.Float64}, {"C64", tensor.Opaque("<c8", 8)},
		{"F32", tensor.Float32}, {"U32", tensor.Uint32}, {"I32", tensor.Int32},
		{"BF16", tensor.BFloat16}, {"F16", tensor.Float16}, {"U16", tensor.Uint16}, {"I16", tensor.Int16},
		opaque("F8_E5M2FNUZ", 1, 1), opaque("F8_E4M3FNUZ", 1, 1), opaque("F8_E8M0", 1, 1),
		{"F8_E4M3", tensor.Float8E4M3}, {"F8_E5M2", tensor.Float8E5M2}, {"I8", tensor.Int8}, {"U8", tensor.Uint8},
		opaque("F6_E3M2", 4, 3), opaque("F6_E2M3", 4, 3), opaque("F4", 2, 1), {"BOOL", tensor.Bool},
	}
}

// Package arrow reads and writes Arrow IPC files, streams and Tensor messages.
//
// arrow-go decodes and encodes the schemas. It can only load a batch whole, and a batch may be larger than memory,
// so this package handles batches itself, as ranges of bytes.
//
// Reading a table loads no values. It decides from the schema which columns are tensors (choose.go), walks over
// the batches (scan.go), and notes where each tensor's bytes are (locate.go).
//
// Writing starts with a plan (plan.go) that cuts the rows into batches, and measures each of their buffers.
// The tensors' bytes then come from a format.Filler, and the other columns are copied from the inputs page by page (gather.go).
// Other columns from another format come in through adapter.go, and go out to one through source.go.
package arrow

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/tables"
	"github.com/tproc/tproc/tensor"
)

const formatName = "arrow"

// A file, unlike a stream, starts and ends with a magic number.
const (
	magic        = "ARROW1"
	leader       = magic + "\x00\x00"
	leaderBytes  = int64(len(leader))
	trailerBytes = int64(4 + len(magic)) // the footer's length comes first
)

// File is the IPC file format, which is also Feather version 2.
var File = format.Format{
	Name:       formatName,
	Extensions: []string{".arrow", ".feather", ".ipc"},
	Tabular:    true,
	Indexed:    true,
	Sniff:      func(head []byte) bool { return bytes.HasPrefix(head, []byte(magic)) },
	Read:       read,
	Plan: func(file *format.File, options format.WriteOptions) (*format.Layout, error) {
		return planTable(file, options, true)
	},
}

// Stream is the IPC streaming format.
var Stream = format.Format{
	Name:       "arrow-stream",
	Extensions: []string{".arrows"},
	Tabular:    true,
	Indexed:    true,
	Sniff:      func(head []byte) bool { return sniffMessage(head) == schemaTag },
	Read:       read,
	Plan: func(file *format.File, options format.WriteOptions) (*format.Layout, error) {
		return planTable(file, options, false)
	},
}

// Tensor is a single Tensor message, as pyarrow.ipc.write_tensor writes it.
var Tensor = format.Format{
	Name:         "arrow-tensor",
	Extensions:   []string{".tensor"},
	SingleTensor: true,
	Sniff:        func(head []byte) bool { return sniffMessage(head) == tensorTag },
	Read:         read,
	Plan:         planTensor,
}

// IsStandard reports whether Arrow has a type of its own for an element. Hugging Face datasets loads only those.
func IsStandard(t tensor.Type) bool { return tables.ArrowType(t) != nil }

// read serves all three formats and goes by the content, since their extensions are used loosely.
func read(ctx context.Context, in store.Input, options format.ReadOptions) (*format.File, error) {
	options = options.WithDefaults()
	options.Memory = cmp.Or(options.Memory, tables.DefaultMemory)
	head := make([]byte, format.SniffBytes)
	if err := format.ReadFull(in, head[:8], 0, "its first message"); err != nil {
		return nil, err
	}
	n, err := in.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) { // a short file is fine
		return nil, err
	}
	head = head[:max(n, 8)]
	hasFooter := bytes.HasPrefix(head, []byte(magic))
	prefix, _ := framing(head)
	switch kind := sniffMessage(head); {
	case bytes.HasPrefix(head, []byte("FEA1")):
		return nil, errors.New("this is Feather version 1, which is not Arrow; write it again with pyarrow.feather")
	case kind == tensorTag:
		return readTensor(in, options)
	case kind == noHeaderTag && !hasFooter && prefix == 4:
		return nil, errors.New("this is not an Arrow file, stream or tensor")
	}
	// This spills a pipe whole. The number of rows is known only at its end anyway.
	size, err := in.Size()
	if err != nil {
		return nil, err
	}
	file, err := openIPC(in.Name(), in, size, hasFooter, options)
	if err != nil {
		return nil, err
	}
	return readTable(ctx, file)
}

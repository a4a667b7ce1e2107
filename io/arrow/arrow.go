// Package arrow reads and writes Arrow IPC files, streams and Tensor messages.
//
// arrow-go reads and writes the schemas. It can only hold a batch whole, so batches are handled here,
// as ranges of bytes: tensor columns are located and never loaded, and other columns are copied page by page.
package arrow

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

const (
	formatName = "arrow"
	magic      = "ARROW1"

	maxMetadataBytes = 64 << 20
	maxFields        = 1 << 20
	maxDepth         = 64
	defaultMemory    = 1 << 30 // stands in for a budget of 0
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
	Sniff:      func(head []byte) bool { return firstMessage(head) == schemaMessage },
	Read:       read,
	Plan: func(file *format.File, options format.WriteOptions) (*format.Layout, error) {
		return planTable(file, options, false)
	},
}

// Tensor is a lone Tensor message, as pyarrow.ipc.write_tensor writes it.
var Tensor = format.Format{
	Name:         "arrow-tensor",
	Extensions:   []string{".tensor"},
	SingleTensor: true,
	Sniff:        func(head []byte) bool { return firstMessage(head) == tensorMessage },
	Read:         read,
	Plan:         planTensor,
}

// IsStandard reports whether Arrow has a type of its own for an element. datasets loads no others.
func IsStandard(t tensor.Type) bool { return arrowType(t) != nil }

// firstMessage gives the kind of the message that head starts with, or 0.
func firstMessage(head []byte) (kind byte) {
	defer func() { _ = recover() }() // what does not parse is no message
	prefix, length := framing(head)
	if length <= 0 || (prefix+length)%8 != 0 {
		return 0
	}
	message := rootTable(head[prefix:min(int64(len(head)), prefix+length)])
	if version := message.int(0, 2); version < version4 || version > version5 || !message.has(2) {
		return 0
	}
	return byte(message.int(1, 1))
}

// read serves all three formats, since their extensions are used loosely.
func read(ctx context.Context, in store.Input, options format.ReadOptions) (file *format.File, err error) {
	defer catch(&err)
	options = options.WithDefaults()
	options.Memory = cmp.Or(options.Memory, defaultMemory)
	head := make([]byte, format.SniffBytes)
	check(format.ReadFull(in, head[:8], 0, "its first message"))
	n, err := in.ReadAt(head, 0)
	if !errors.Is(err, io.EOF) { // a short file is fine
		check(err)
	}
	head = head[:max(n, 8)]
	switch {
	case bytes.HasPrefix(head, []byte("FEA1")):
		return nil, errors.New("this is Feather version 1, which is not Arrow; write it again with pyarrow.feather")
	case firstMessage(head) == tensorMessage:
		return readTensor(in, options), nil
	}
	isFile := bytes.HasPrefix(head, []byte(magic))
	if prefix, _ := framing(head); !isFile && prefix == 4 && firstMessage(head) == 0 {
		return nil, errors.New("this is not an Arrow file, stream or tensor")
	}
	return readTable(ctx, openPart(in, options, isFile)), nil
}

// failure carries an error out of the recursive walks over schemas and arrays. No exported function lets it escape.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func failf(message string, args ...any) { check(fmt.Errorf(message, args...)) }

func damaged(message string, args ...any) { failf("the file is damaged: "+message, args...) }

// catch, when deferred, turns a failure into an error.
func catch(err *error) {
	switch caught := recover().(type) {
	case nil:
	case failure:
		*err = caught.error
	default:
		panic(caught)
	}
}

// try gives the failure of f as an error.
func try(f func()) (err error) {
	defer catch(&err)
	f()
	return nil
}

// budget counts what a description holds.
type budget struct{ used, limit int64 }

func (b *budget) spend(size int64, what string) {
	b.used += size
	if b.used > b.limit {
		failf("%s needs at least %d MiB and the budget leaves it %d MiB; raise memory", what, b.used>>20+1, b.limit>>20)
	}
}

func (b *budget) refund(size int64) { b.used -= size }

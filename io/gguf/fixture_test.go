package gguf

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
)

// fields is part of a file, spelt out as the specification has it.
type fields []any

// padTo stands for zeros up to a multiple of itself.
type padTo int

func (f fields) appendTo(out []byte, order binary.ByteOrder) []byte {
	for _, field := range f {
		switch v := field.(type) {
		case fields:
			out = v.appendTo(out, order)
		case string:
			out = append(fields{uint64(len(v))}.appendTo(out, order), v...)
		case padTo:
			out = append(out, make([]byte, -len(out)&(int(v)-1))...)
		default:
			var err error
			if out, err = binary.Append(out, order, v); err != nil {
				panic(err)
			}
		}
	}
	return out
}

func (f fields) bytes() []byte { return f.appendTo(nil, binary.LittleEndian) }

func start(tensors, keys uint64) fields { return fields{[]byte("GGUF"), uint32(3), tensors, keys} }

func uintKey(key string, v uint32) fields { return fields{key, uint32(4), v} }
func textKey(key, v string) fields        { return fields{key, uint32(8), v} }

func described(name string, typeID uint32, offset uint64, fastestFirst ...uint64) fields {
	return fields{name, uint32(len(fastestFirst)), fastestFirst, typeID, offset}
}

func readBytes(t testing.TB, data []byte) *format.File {
	t.Helper()
	file, err := Format.Read(t.Context(), formattest.Bytes("test.gguf", data), format.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// written gives the bytes of a file. Tensors with no source are zeros.
func written(t testing.TB, file *format.File) []byte {
	t.Helper()
	for _, each := range file.Tensors {
		if each.Data.Source == nil {
			each.Data.Source = bytes.NewReader(make([]byte, each.Bytes()))
		}
	}
	layout, err := Format.Plan(file, format.WriteOptions{})
	if err != nil {
		t.Fatal(err)
	}
	filler, err := formattest.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	return formattest.Write(t, layout, filler)
}

func metadata(file *format.File) map[string]string {
	values := map[string]string{}
	for _, pair := range file.Metadata {
		values[pair.Key] = pair.Value
	}
	return values
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("the error is %v; it should say %q", err, part)
	}
}

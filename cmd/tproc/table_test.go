package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	arrays "github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tproc/tproc/internal/must"
)

// arrowType reads a type such as "int64", "list float32" or "struct v list float32".
func arrowType(text string) arrow.DataType {
	kind, rest, _ := strings.Cut(text, " ")
	switch kind {
	case "list":
		return arrow.ListOf(arrowType(rest))
	case "view":
		return arrow.ListViewOf(arrowType(rest))
	case "pair":
		return arrow.FixedSizeListOf(2, arrowType(rest))
	case "map":
		return arrow.MapOf(arrow.BinaryTypes.String, arrowType(rest))
	case "dictionary":
		return &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrowType(rest)}
	case "struct":
		name, member, _ := strings.Cut(rest, " ")
		return arrow.StructOf(arrow.Field{Name: name, Type: arrowType(member), Nullable: true})
	}
	for _, t := range []arrow.DataType{
		arrow.Null, arrow.BinaryTypes.Binary, arrow.BinaryTypes.String, arrow.BinaryTypes.LargeString,
		arrow.BinaryTypes.StringView, arrow.FixedWidthTypes.Date32,
		arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64,
	} {
		if t.Name() == kind {
			return t
		}
	}
	panic("unknown type " + text)
}

// scriptTable is "table FILE NAME:TYPE=JSON...". It writes a table with arrow-go:
// a file if FILE ends in .feather, else a stream.
func scriptTable(ts *testscript.TestScript, _ bool, args []string) {
	var fields []arrow.Field
	var columns []arrow.Array
	for _, arg := range args[1:] {
		name, rest, _ := strings.Cut(arg, ":")
		typeName, values, _ := strings.Cut(rest, "=")
		column, _, err := arrays.FromJSON(memory.DefaultAllocator, arrowType(typeName), strings.NewReader(values))
		ts.Check(err)
		fields, columns = append(fields, arrow.Field{Name: name, Type: column.DataType(), Nullable: true}), append(columns, column)
	}
	var data bytes.Buffer
	schema := arrow.NewSchema(fields, nil)
	var writer interface {
		Write(arrow.RecordBatch) error
		Close() error
	} = ipc.NewWriter(&data, ipc.WithSchema(schema))
	if filepath.Ext(args[0]) == ".feather" {
		writer = must.Get(ipc.NewFileWriter(&data, ipc.WithSchema(schema)))
	}
	ts.Check(writer.Write(arrays.NewRecordBatch(schema, columns, int64(columns[0].Len()))))
	ts.Check(writer.Close())
	path := ts.MkAbs(args[0])
	ts.Check(os.MkdirAll(filepath.Dir(path), 0o750))
	ts.Check(os.WriteFile(path, data.Bytes(), 0o600))
}

// scriptColumns is "columns FILE NAME=JSON...". It reads a stream of one batch with arrow-go, and wants just these columns.
func scriptColumns(ts *testscript.TestScript, _ bool, args []string) {
	reader := must.Get(ipc.NewReader(strings.NewReader(ts.ReadFile(args[0]))))
	var got []string
	for reader.Next() {
		for i, column := range reader.RecordBatch().Columns() {
			got = append(got, reader.Schema().Field(i).Name+"="+string(must.Get(json.Marshal(column))))
		}
	}
	ts.Check(reader.Err())
	if !slices.Equal(got, args[1:]) {
		ts.Fatalf("%s holds %s", args[0], got)
	}
}

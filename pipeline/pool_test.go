package pipeline

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tproc/tproc/internal/execute"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/plan"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

const partFiles, fileRows, fileColumns = 24, 8, 2048

// countingNpy is an npy file whose values are given by their row and column.
func countingNpy(rows, columns int, value func(row, column int) int) []byte {
	values := make([]int32, rows*columns)
	for i := range values {
		values[i] = int32(value(i/columns, i%columns))
	}
	return append(must.Get(npy.Header(tensor.Int32, tensor.Shape{int64(rows), int64(columns)})), tensor.AsBytes(values)...)
}

func valueAt(row, column int) int { return row*fileColumns + column }

// compressedFile is one file of a join, as archive/zip or arrow-go writes it.
func (w workshop) compressedFile(codec string, number int) []byte {
	file := countingNpy(fileRows, fileColumns, func(row, column int) int { return valueAt(number*fileRows+row, column) })
	var out bytes.Buffer
	if codec == "deflate" {
		archive := zip.NewWriter(&out)
		must.Get(must.Get(archive.Create("x.npy")).Write(file))
		w.ok(archive.Close())
		return out.Bytes()
	}
	const count = fileRows * fileColumns
	values := array.NewData(arrow.PrimitiveTypes.Int32, count,
		[]*memory.Buffer{nil, memory.NewBufferBytes(file[len(file)-4*count:])}, nil, 0, 0)
	lists := array.NewData(arrow.FixedSizeListOf(fileColumns, values.DataType()), fileRows,
		[]*memory.Buffer{nil}, []arrow.ArrayData{values}, 0, 0)
	schema := arrow.NewSchema([]arrow.Field{{Name: "x", Type: lists.DataType()}}, nil)
	batch := array.NewRecordBatch(schema, []arrow.Array{array.MakeFromData(lists)}, fileRows)
	writer := ipc.NewWriter(&out, ipc.WithSchema(schema), map[string]ipc.Option{"zstd": ipc.WithZstd(), "lz4": ipc.WithLZ4()}[codec])
	w.ok(errors.Join(writer.Write(batch.NewSlice(0, fileRows/2)), writer.Write(batch.NewSlice(fileRows/2, fileRows)), writer.Close()))
	return out.Bytes()
}

func TestJoinedFilesShareThePool(t *testing.T) {
	const rows = partFiles * fileRows
	for codec, extension := range map[string]string{"zstd": "arrows", "lz4": "arrows", "deflate": "npz"} {
		w := newWorkshop(t)
		for i := range partFiles {
			w.put(fmt.Sprintf("in/%02d.%s", i, extension), w.compressedFile(codec, i))
		}
		for name, test := range map[string]struct {
			stage stages.Stage
			want  []byte
		}{
			"reversed": {&stages.Reverse{Axes: []int{0}},
				countingNpy(rows, fileColumns, func(row, column int) int { return valueAt(rows-1-row, column) })},
			"strided": {&stages.Slice{Index: fmt.Sprint("::", fileRows)},
				countingNpy(partFiles, fileColumns, func(row, column int) int { return valueAt(row*fileRows, column) })},
			"transposed": {&stages.Transpose{Axes: []int{1, 0}},
				countingNpy(fileColumns, rows, func(row, column int) int { return valueAt(column, row) })},
		} {
			p := w.pipeline("in", "out/y.npy", test.stage)
			p.Input.Join, p.Memory = Concat, LeastMemory
			env, chain, err := start(p.job(Options{NoSync: true}))
			w.ok(err)
			planned, err := plan.New(t.Context(), env, chain)
			w.ok(err)
			w.ok(checkAndExecute(t.Context(), planned, execute.New(t.Context(), planned)))
			w.ok(env.Close())
			w.ok(new(Result).addFailures(planned))
			// The peak is one decoder for arrow-go's 4 MiB lz4 blocks, which the pool grants only when nothing else is in use.
			if counts := env.Budget.Pool.Counts(); counts.InUse != 0 || counts.Made == 0 || counts.Peak > 9<<20 {
				t.Errorf("%s, %s: %+v", codec, name, counts)
			}
			w.same(w.files("out"), map[string][]byte{"y.npy": test.want})
		}
	}
}

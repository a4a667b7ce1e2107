package arrow

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// readsOf counts the reads that a fault has seen, if it started at -1 and so never strikes.
func readsOf(f *fault) int64 { return -1 - f.callsLeft.Load() }

func TestSmallCompressedBatchesShareReads(t *testing.T) {
	const count = 1000
	for name, options := range map[string][]ipc.Option{
		"lz4": {ipc.WithLZ4()}, "zstd": {ipc.WithZstd()}, "some left plain": {ipc.WithZstd(), ipc.WithMinSpaceSavings(0.1)},
	} {
		t.Run(name, func(t *testing.T) {
			var words, numbers []arrow.RecordBatch
			var want []int32
			for i := range count {
				words = append(words, record("x", arrow.BinaryTypes.String, fmt.Sprintf(`["word %d"]`, i)))
				rows := 1
				switch {
				case i == count/2:
					rows = groupBytes // too large to share a frame
				case i%7 == 0:
					rows = 30 // worth compressing
				}
				numbers = append(numbers, numbered(arrow.PrimitiveTypes.Int32, rows, fmt.Sprint(i)))
				for range rows {
					want = append(want, int32(i))
				}
			}
			counter := &fault{}
			counter.callsLeft.Store(-1)
			read := func(batches []arrow.RecordBatch) *format.File {
				in := faultyInput{formattest.Bytes("in", libraryWrite(t, batches, options...)), counter}
				file := must.Get(File.Read(t.Context(), in, formattest.Options()))
				t.Cleanup(func() { _ = file.Close() })
				return file
			}
			if got := must.Get(formattest.ReadAll(read(numbers).Tensors[0])); !bytes.Equal(got, tensor.AsBytes(want)) {
				t.Error("the tensor has other values")
			}
			wantRows(t, formattest.Encode(t, File, read(words), nil, writeOptions("")), rowsOf(words), tensor.All(count))
			if reads := readsOf(counter); reads > count/2 {
				t.Errorf("%d batches took %d reads", 2*count, reads)
			}
		})
	}
}

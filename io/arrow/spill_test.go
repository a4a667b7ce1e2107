package arrow

import (
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

func TestPiecesOfASplitLeaveNoSpillsBehind(t *testing.T) {
	var inputs [][]byte
	var all []string
	for i := range 5 {
		all = append(all, fmt.Sprint("row of file ", i))
		batch := record("x", arrow.BinaryTypes.String, fmt.Sprintf("[%q]", all[i]))
		inputs = append(inputs, libraryWrite(t, []arrow.RecordBatch{batch}, ipc.WithZstd()))
	}
	file := join(t, inputs...)
	file.Table.Memo = new(format.Native)
	for i := range inputs {
		file.Table.Rows = tensor.Range{Start: int64(i), Step: 1, Count: 1}
		wantRows(t, formattest.Encode(t, Stream, file, nil, writeOptions("")), all, file.Table.Rows)
		for j, p := range file.Table.Sources {
			if spilled := p.(*ipcFile).spill.scratch != nil; spilled != (i == j) {
				t.Errorf("after piece %d, file %d has a spill: %v", i, j, spilled)
			}
		}
	}
}

package arrow

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	arrays "github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

func TestCountlessNullsAreRefused(t *testing.T) {
	nulls := recordOf("x", arrays.NewNull(1<<30))
	file, _ := open(t, "in", libraryWrite(t, []arrow.RecordBatch{nulls, nulls}), formattest.Options())
	_, err := File.Plan(file, writeOptions(""))
	formattest.WantError(t, err, "2147483648 rows that hold no data")
	for _, err = range file.Table.Sources[0].Values(t.Context(), "x", 0) {
		break
	}
	formattest.WantError(t, err, "too many to compare")
}

func TestEmptyListsAreNotMultiplied(t *testing.T) {
	input := libraryWrite(t, []arrow.RecordBatch{record("x", arrow.ListOf(arrow.PrimitiveTypes.Int8), "[[], []]")})
	checkCopies(t, input)
	file, _ := open(t, "in", input, formattest.Options())
	file.Tensors[0].Shape = tensor.Shape{2, 1 << 28, 0}
	_, err := File.Plan(file, writeOptions(""))
	formattest.WantError(t, err, "536870912 empty lists")
}

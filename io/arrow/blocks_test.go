package arrow

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// numbered builds a column of count rows. Row i is the next of some patterns in JSON, with i in place of each #.
func numbered(t arrow.DataType, count int, patterns ...string) arrow.RecordBatch {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = strings.ReplaceAll(patterns[i%len(patterns)], "#", fmt.Sprint(i))
	}
	return record("x", t, "["+strings.Join(rows, ",")+"]")
}

func TestRowsArePickedAcrossBlocks(t *testing.T) {
	const count = 2*readBytes + 77
	text, number := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int16
	for _, batch := range []arrow.RecordBatch{
		numbered(arrow.FixedWidthTypes.Boolean, count, "true", "null", "false", "true", "true"),
		numbered(&arrow.Decimal128Type{Precision: 9}, count, `"#"`, `"-#"`, "null"),
		numbered(&arrow.FixedSizeBinaryType{ByteWidth: 3}, count, `"YWJj"`, `"ZGVm"`, `"Z2hp"`, "null", `"amts"`),
		numbered(arrow.BinaryTypes.LargeString, count, `"#"`, `""`, "null", `"row #"`, `"##"`),
		numbered(arrow.ListOf(number), count, "[#]", "[]", "null", "[1, null, #]", "[#, 2]"),
		numbered(arrow.ListOf(arrow.ListOf(text)), count, `[["#"], [], ["a", null]]`, "null", `[null, ["b#"]]`),
		numbered(arrow.FixedSizeListOf(2, text), count, `["#", "a"]`, "null", `[null, "#"]`),
	} {
		t.Run(batch.Column(0).DataType().String(), func(t *testing.T) {
			batches := []arrow.RecordBatch{batch}
			input, all := libraryWrite(t, batches), rowsOf(batches)
			for _, rows := range []tensor.Range{
				{Start: 3, Step: 1, Count: count - 5}, {Start: count - 2, Step: -1, Count: count - 4},
				{Start: 1, Step: 2, Count: count / 2}, {Start: count - 1, Step: -7, Count: count / 7},
				{Start: 5, Step: readBytes + 1, Count: 3},
			} {
				file, data := open(t, "in", input, formattest.Options())
				pickRows(file, data, rows)
				wantRows(t, formattest.Encode(t, File, file, data, writeOptions("")), all, rows)
			}
		})
	}
}

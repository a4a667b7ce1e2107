package arrow

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// The page cache gives zeros after a failure and keeps the error for later. These tests check that it always comes out.

var errInjected = errors.New("injected failure")

// fault fails one call, and lets those before and after it succeed.
type fault struct{ callsLeft atomic.Int64 }

func (f *fault) strikes() bool { return f.callsLeft.Add(-1) == -1 }

type faultyInput struct {
	store.Input
	*fault
}

func (in faultyInput) ReadAt(p []byte, offset int64) (int, error) {
	if in.strikes() {
		return 0, errInjected
	}
	return in.Input.ReadAt(p, offset)
}

type faultyOutput struct {
	store.Output
	*fault
}

func (faultyOutput) Seekable() bool { return false }

func (out faultyOutput) Write(p []byte) (int, error) {
	if out.strikes() {
		return 0, errInjected
	}
	return out.Output.Write(p)
}

// tokenizeAndReverse reads the column x as tokens, and then writes it in reverse.
func tokenizeAndReverse(t *testing.T, input []byte, compression string, f *fault) error {
	file, err := File.Read(t.Context(), faultyInput{formattest.Bytes("in", input), f}, formattest.Options())
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	copyUnchanged(file)
	for _, err := range file.Table.Sources[0].Values(t.Context(), "x", 0) {
		if err != nil {
			return err
		}
	}
	rows := file.Table.Rows.Count
	file.Table.Rows = tensor.Range{Start: rows - 1, Step: -1, Count: rows}
	layout, err := File.Plan(file, writeOptions(compression))
	if err != nil {
		return err
	}
	return layout.Write(t.Context(), faultyOutput{&store.Buffer{}, f}, nil)
}

func TestEveryFailedReadOrWriteIsReported(t *testing.T) {
	text := arrow.BinaryTypes.String
	members := []arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, {Name: "s", Type: text, Nullable: true}}
	// In each pattern, # becomes a number, so that the buffers take several pages.
	for dataType, pattern := range map[arrow.DataType]string{
		arrow.ListOf(text):                                                            `["a#", null], null`,
		arrow.ListOf(arrow.PrimitiveTypes.Int64):                                      `[#, #], [#]`,
		arrow.ListViewOf(arrow.BinaryTypes.StringView):                                `["longer than twelve bytes #"], null`,
		arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int64, text):                       `"#", "#"`,
		arrow.DenseUnionOf(members, []int8{3, 7}):                                     `[3, #], [7, "#"]`,
		&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: text}: `"label #", null`,
	} {
		var batches []arrow.RecordBatch
		for batch := range 2 {
			var rows []string
			for i := range 1500 {
				rows = append(rows, strings.ReplaceAll(pattern, "#", fmt.Sprint(1000*batch+i)))
			}
			batches = append(batches, record("x", dataType, "["+strings.Join(rows, ",")+"]"))
		}
		for compression, input := range map[string][]byte{"": libraryWrite(t, batches), "lz4": libraryWrite(t, batches, ipc.WithZstd())} {
			for call := int64(0); ; call++ {
				var f fault
				f.callsLeft.Store(call)
				err := tokenizeAndReverse(t, input, compression, &f)
				if f.callsLeft.Load() >= 0 && err == nil {
					break // there are no more calls to fail
				}
				if !errors.Is(err, errInjected) {
					t.Fatalf("%v, compression %q: failing call %d gives %v", dataType, compression, call, err)
				}
			}
		}
	}
}

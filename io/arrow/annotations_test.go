package arrow

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	arrays "github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
)

func annotated(t *testing.T, key, text string) []byte {
	plain := record("x", arrow.PrimitiveTypes.Int64, "[1,2,3]")
	schema := arrow.NewSchema(plain.Schema().Fields(), new(arrow.NewMetadata([]string{key}, []string{text})))
	return libraryWrite(t, []arrow.RecordBatch{arrays.NewRecordBatch(schema, plain.Columns(), 3)})
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

const denseBytes = 256 << 10

func dense(item string) string { return strings.Repeat(item+",", denseBytes/(len(item)+1)) + item }

func TestDenseMetadataTakesFewCopies(t *testing.T) {
	for name, test := range map[string]struct{ key, text string }{
		"columns":  {"pandas", `{"columns":[` + dense("{}") + `]}`},
		"indexes":  {"pandas", `{"columns":[],"index_columns":[` + dense("{}") + `]}`},
		"keys":     {"pandas", `{"columns":[],` + dense(`"k":0`) + `}`},
		"nesting":  {"pandas", `{"columns":[` + dense(strings.Repeat("[", 4000)+strings.Repeat("]", 4000)) + `]}`},
		"features": {"huggingface", `{"info":{"features":{` + dense(`"y":{"_type":"ClassLabel"}`) + `}}}`},
		"classes":  {"huggingface", `{"info":{"features":{"x":{"_type":"ClassLabel","names":[` + dense(`""`) + `]}}}}`},
	} {
		input := annotated(t, test.key, test.text)
		var file *format.File
		var data formattest.Filler
		taken := allocated(func() {
			file, data = open(t, "in", input, formattest.Options())
			must.Get(File.Plan(file, writeOptions("")))
		})
		schema, _ := libraryRead(t, formattest.Encode(t, File, file, data, writeOptions("")))
		if text, _ := schema.Metadata().GetValue(test.key); taken > 40*denseBytes || !json.Valid([]byte(text)) {
			t.Errorf("%s: allocated %d times the text, and wrote %.80s", name, taken/denseBytes, text)
		}
	}
}

func TestJoinsAndSplitsHoldMetadataOnce(t *testing.T) {
	options := formattest.Options()
	options.Schemas = &sync.Map{}
	var files []*format.File
	var layouts []*format.Layout
	before := liveHeap()
	for i := range 20 {
		text := fmt.Sprintf(`{"info":{"features":{"x":{"_type":"ClassLabel","names":[%s]}}},"fingerprint":"%d"}`, dense(`"name"`), i)
		files = append(files, must.Get(Stream.Read(t.Context(), formattest.Bytes("in", annotated(t, "huggingface", text)), options)))
		layouts = append(layouts, must.Get(File.Plan(files[0], writeOptions(""))))
	}
	if held := liveHeap() - before - 20*denseBytes; held > 5*denseBytes || files[19].Held > 8<<10 {
		t.Errorf("they hold %d bytes besides their inputs, and the last counts %d", held, files[19].Held)
	}
	runtime.KeepAlive(files)
	runtime.KeepAlive(layouts)
}

func TestMetadataPastTheBudgetSaysWhatItNeeds(t *testing.T) {
	options := formattest.Options()
	options.Memory = 512 << 10
	formattest.WantError(t, readError(t, annotated(t, "pandas", dense("0")), options), "needs 2 MiB")
}

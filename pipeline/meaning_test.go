package pipeline

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tproc/tproc/internal/cluster"
	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// A dataset's values say which row they belong to. Every stage below changes every value that it takes,
// or the shape, so the test notices a column that was changed by mistake, or a value in the wrong row.

// dataColumn gives the JSON of one column's value in a row.
type dataColumn struct {
	name  string
	typ   arrow.DataType
	value func(row int) string
}

type dataset struct {
	*rand.Rand
	tables  bool // or else npz files
	columns []dataColumn
	files   [][2]int // the rows of each, as [start, end)
}

func randomDataset(seed uint64) *dataset {
	d := &dataset{Rand: rand.New(rand.NewPCG(seed, 14))}
	d.tables = d.IntN(3) > 0
	rows := 0
	for range 1 + d.IntN(3) {
		d.files = append(d.files, [2]int{rows, rows + d.IntN(5)})
		rows = d.files[len(d.files)-1][1]
	}
	// flawed makes one row of a column a null or a list of another length, now and then.
	flawed := func(value func(int) string, flaws ...string) func(int) string {
		bad, flaw := d.IntN(3*rows+1), flaws[d.IntN(len(flaws))]
		return func(row int) string {
			if d.tables && row == bad {
				return flaw
			}
			return value(row)
		}
	}
	integers, floats := arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Float32
	vector := func(row int) string { return fmt.Sprintf("[%d,%d.5,-7]", 3000+row, row) }
	listOf := []func(arrow.DataType) arrow.DataType{
		func(t arrow.DataType) arrow.DataType { return arrow.ListOf(t) },
		func(t arrow.DataType) arrow.DataType { return arrow.LargeListOf(t) },
		func(t arrow.DataType) arrow.DataType { return arrow.ListViewOf(t) },
	}[d.IntN(3)]
	d.columns = []dataColumn{
		{"id", integers, func(row int) string { return strconv.Itoa(70001 + row) }},
		{"emb", listOf(floats), flawed(vector, "null", "[1,2]", "[1,null,3]")},
	}
	maybe := []dataColumn{{"label", integers, flawed(func(row int) string { return strconv.Itoa(5001 + row%3) }, "null")}}
	if d.tables {
		maybe = append(maybe,
			dataColumn{"score", floats, func(row int) string { return strconv.Itoa(4097 + 2*row) }},
			dataColumn{"text", arrow.BinaryTypes.String, flawed(func(row int) string { return fmt.Sprintf(`"t%d"`, row) }, "null")})
	}
	// The tokens are like the embeddings in shape, and unlike them only in type.
	tokens := flawed(func(row int) string { return fmt.Sprintf("[%d,9001,-3]", row) }, "null", "[]", "[1]")
	maybe = append(maybe, dataColumn{"tok", listOf(integers), tokens})
	for _, c := range maybe {
		if d.IntN(2) == 0 {
			d.columns = append(d.columns, c)
		}
	}
	d.Shuffle(len(d.columns), func(i, j int) { d.columns[i], d.columns[j] = d.columns[j], d.columns[i] })
	return d
}

func (d *dataset) save(w workshop) {
	for number, span := range d.files {
		var columns []column
		for _, c := range d.columns {
			var values []string
			for row := span[0]; row < span[1]; row++ {
				values = append(values, c.value(row))
			}
			columns = append(columns, column{c.name, c.typ, "[" + strings.Join(values, ",") + "]"})
			if !d.tables {
				w.put(fmt.Sprintf("members%d/%s.npy", number, c.name), npyOf(w, c, values))
			}
		}
		if d.tables {
			w.putTable(fmt.Sprintf("in/%d.arrows", number), columns...)
		} else {
			w.zip(fmt.Sprintf("in/%d.npz", number), fmt.Sprintf("members%d/*.npy", number))
		}
	}
}

func npyOf(w workshop, c dataColumn, values []string) []byte {
	shape, typ := tensor.Shape{int64(len(values))}, tensor.Int64
	if _, isList := c.typ.(arrow.ListLikeType); isList {
		shape = append(shape, 3)
	}
	if c.name == "emb" {
		typ = tensor.Float32
	}
	data := must.Get(npy.Header(typ, shape))
	for word := range strings.FieldsFuncSeq(strings.Join(values, ","), func(r rune) bool { return strings.ContainsRune("[],", r) }) {
		number, err := strconv.ParseFloat(word, 64)
		w.ok(err)
		if typ == tensor.Int64 {
			data = binary.LittleEndian.AppendUint64(data, uint64(int64(number)))
		} else {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(number)))
		}
	}
	return data
}

// stage gives a stage that is meant for the embeddings, or for the rows; pick then does the same to a list of rows.
func (d *dataset) stage() (stage stages.Stage, pick func([]int) []int) {
	switch d.IntN(12) {
	case 0:
		return &stages.Reverse{Axes: []int{0}}, func(rows []int) []int { slices.Reverse(rows); return rows }
	case 1:
		return &stages.Slice{Index: "[1:]"}, func(rows []int) []int { return rows[min(1, len(rows)):] }
	}
	choices := []stages.Stage{
		&stages.Normalize{Norm: stages.L2}, &stages.Normalize{Std: stages.Values(255)}, &stages.Clip{Max: "2"},
		&stages.Reverse{Axes: []int{-1}}, &stages.Slice{Index: "[..., :2]"}, &stages.Reshape{Shape: []int64{-1, 1, 3}},
		&stages.Cast{To: tensor.Float16}, &stages.Quantize{To: tensor.Int8, Blocking: stages.Blocking{Axis: new(0)}},
	}
	stage = choices[d.IntN(len(choices))]
	if d.IntN(2) == 0 {
		stage.Selection().Only = []string{[]string{"emb", "e*"}[d.IntN(2)]}
	}
	return stage, slices.Clone[[]int]
}

// readColumns gives the JSON of each value in a stream or an npz, as arrow-go and archive/zip read them.
func readColumns(w workshop, name string, data []byte) map[string][]string {
	columns := map[string][]string{}
	if filepath.Ext(name) == ".arrows" {
		reader := must.Get(ipc.NewReader(bytes.NewReader(data)))
		for _, f := range reader.Schema().Fields() {
			columns[f.Name] = nil
		}
		for reader.Next() {
			for i, c := range reader.RecordBatch().Columns() {
				name := reader.Schema().Field(i).Name
				for row := range c.Len() {
					columns[name] = append(columns[name], string(must.Get(json.Marshal(c.GetOneForMarshal(row)))))
				}
			}
		}
		w.ok(reader.Err())
		return columns
	}
	archive := must.Get(zip.NewReader(bytes.NewReader(data), int64(len(data))))
	for _, member := range archive.File {
		columns[strings.TrimSuffix(member.Name, ".npy")] = npyRows(must.Get(fs.ReadFile(archive, member.Name)))
	}
	return columns
}

// npyRows formats the rows of an int64 or float32 array. For any other type it returns the header.
func npyRows(data []byte) (rows []string) {
	header, elements, _ := bytes.Cut(data[10:], []byte("\n"))
	found := regexp.MustCompile(`'<(i8|f4)'.*\((\d+),(?: (\d+))?\)`).FindStringSubmatch(string(header))
	if found == nil {
		return []string{string(header)}
	}
	var words []string
	for element := range slices.Chunk(elements, int(found[1][1]-'0')) {
		if found[1] == "i8" {
			words = append(words, fmt.Sprint(int64(binary.LittleEndian.Uint64(element))))
		} else {
			words = append(words, fmt.Sprint(math.Float32frombits(binary.LittleEndian.Uint32(element))))
		}
	}
	if found[3] == "" {
		return words
	}
	width := must.Get(strconv.Atoi(found[3]))
	for row := range must.Get(strconv.Atoi(found[2])) {
		rows = append(rows, "["+strings.Join(words[row*width:][:width], ",")+"]")
	}
	return rows
}

// check compares one output with the rows that it should have.
func (d *dataset) check(w workshop, name string, data []byte, rows []int, embeddingsKept bool) {
	got := readColumns(w, name, data)
	isTable := filepath.Ext(name) == ".arrows"
	for _, c := range d.columns {
		values, present := got[c.name]
		if c.name == "text" && !isTable {
			continue // an npz has no room for it
		}
		if !present {
			w.Fatalf("%s lacks %s", name, c.name)
		}
		var want []string
		for _, row := range rows {
			want = append(want, c.value(row))
		}
		if c.name == "emb" && (!embeddingsKept || !isTable) {
			if isTable && len(values) != len(want) {
				w.Errorf("%s has %d embeddings, want %d", name, len(values), len(want))
			}
		} else if !slices.Equal(values, want) {
			w.Errorf("%s: %s is %v, want %v", name, c.name, values, want)
		}
	}
}

func TestARunIsRefusedOrLeavesWhatWasNotMeant(t *testing.T) {
	const runs = 400
	done := 0
	for seed := range uint64(runs) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			w, d := newWorkshop(t), randomDataset(seed)
			d.save(w)
			extension := []string{".arrows", ".npz"}[d.IntN(2)]
			p, outputs := w.pipeline("in", "out/{stem}"+extension), d.files
			if d.IntN(2) == 0 {
				p.Input.Join, p.Output.Path, outputs = Concat, "out/0"+extension, [][2]int{{0, d.files[len(d.files)-1][1]}}
			}
			if d.IntN(3) == 0 {
				for _, c := range d.columns {
					p.Input.Tensors = append(p.Input.Tensors, c.name)
				}
			}
			var picks []func([]int) []int
			embeddingsKept := true
			for range 1 + d.IntN(3) {
				stage, pick := d.stage()
				p.Stages, picks = append(p.Stages, stage), append(picks, pick)
				embeddingsKept = embeddingsKept && reflect.DeepEqual(stage, &stages.Reverse{Axes: []int{0}})
			}
			if _, err := p.Run(t.Context(), Options{NoSync: true}); err != nil {
				if _, statErr := os.Stat(w.path("out")); statErr == nil {
					t.Errorf("the run was not refused in the plan: %v", err)
				}
				return
			}
			done++
			files := w.files("out")
			for number, span := range outputs {
				var rows []int
				for row := span[0]; row < span[1]; row++ {
					rows = append(rows, row)
				}
				for _, pick := range picks {
					rows = pick(rows)
				}
				name := strconv.Itoa(number) + extension
				d.check(w, name, files[name], rows, embeddingsKept)
			}
		})
	}
	if done < runs/4 {
		t.Errorf("only %d of %d runs were not refused", done, runs)
	}
}

func TestClampedValuesAreCountedOnce(t *testing.T) {
	w := newWorkshop(t)
	const rows, columns = 700, 1111
	data := w.noise(1, -1, rows, columns)
	w.put("x.npy", data)
	want := int64(0)
	for _, x := range tensor.As[float32](data[len(data)-4*rows*columns:]) {
		if code := math.RoundToEven(float64(x * 256)); code < -128 || code > 127 {
			want++
		}
	}
	given := func(b stages.Blocking) stages.Stage {
		return &stages.Quantize{To: tensor.Int8, Scale: stages.Values(1.0 / 256), Blocking: b}
	}
	for name, after := range map[string][]stages.Stage{
		"nothing": nil, "transpose": {&stages.Transpose{}}, "scale of the whole": {&stages.Quantize{To: tensor.Uint8}},
		"scale a group": {inGroups(tensor.Int4, 100)}, "unit rows": {&stages.Normalize{Norm: stages.L2}},
		"wider rows": {&stages.Transpose{}, &stages.Dequantize{}, &stages.Reshape{Shape: []int64{-1, 11 * rows}}},
	} {
		for _, b := range []stages.Blocking{{}, {Axis: new(0)}, {Axis: new(1)}} {
			for _, output := range []Output{
				{Path: "y.npy"}, {Path: "y.npz"}, {Path: "y.arrow", Compression: "lz4"}, {Path: "y.npy", Split: Split{Rows: 300}},
			} {
				p := w.pipeline("x.npy", "", append([]stages.Stage{given(b)}, after...)...)
				p.Output = output
				p.Output.Dir = t.TempDir()
				if got := *w.run(p, Options{}).Stages[0].Clamped; got != want {
					t.Errorf("then %s, to %+v: counted %d, want %d", name, output, got, want)
				}
			}
		}
	}
}

func TestAShardOfManyFilesSeesThatOthersDiffer(t *testing.T) {
	w := newWorkshop(t)
	for i := range cluster.ManyInputs / 2 {
		w.put(fmt.Sprintf("in/x%d.npy", i), w.noise(1, 0, 1, 2))
		w.put(fmt.Sprintf("in/y%d.npy", i), w.noise(1, 0, 2))
	}
	for index := range 4 {
		p := w.pipeline("in", "out/", &stages.Normalize{Std: stages.Values(255)})
		result, err := p.Run(t.Context(), Options{NoSync: true, Shard: Shard{index, 4}})
		if !errors.Is(err, ErrInvalid) || result.Outputs != nil {
			t.Errorf("shard %d wrote %d files, and gave %v", index, len(result.Outputs), err)
		}
	}
}

func TestAJoinCountsTheColumnsOfItsFiles(t *testing.T) {
	w := newWorkshop(t)
	columns := []column{pairs}
	for i := range 2000 {
		columns = append(columns, column{strconv.Itoa(i), arrow.BinaryTypes.String, `["a", "b"]`})
	}
	w.putTable("t.arrows", columns...)
	p := w.pipeline("t.arrows", "out/t.arrows")
	p.Input.Paths, p.Input.Join, p.Memory = slices.Repeat(p.Input.Paths, 200), Concat, LeastMemory
	_ = w.refuses(p, "joined files needs")
}

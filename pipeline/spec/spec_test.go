package spec_test

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/pipeline/spec"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

func parse(text string, variables map[string]string) (*pipeline.Pipeline, error) {
	return spec.Parse(strings.NewReader(text), "p.yaml", variables)
}

func mustParse(t *testing.T, text string, variables map[string]string) *pipeline.Pipeline {
	t.Helper()
	p, err := parse(text, variables)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return p
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if !errors.Is(err, pipeline.ErrInvalid) || !strings.Contains(err.Error(), want) {
		t.Errorf("\n got %v\nwant %s", err, want)
	}
}

const sample = `# é
input: {path: [a b.npy, é/*.npy], format: raw, dtype: f16, shape: [-1, 3], offset: 8, join: stack, tensors: w*}
output:
  path: out/{stem}.npz
  compression: deflate
  split: 5GB
memory: 256MiB
stages:
  - transpose
  - cast: float16
`

func TestWholeFile(t *testing.T) {
	want := &pipeline.Pipeline{
		Input: pipeline.Input{
			Paths: []string{"a b.npy", "é/*.npy"}, Format: "raw", Type: tensor.Float16,
			Shape: tensor.Shape{-1, 3}, Offset: 8, Join: pipeline.Stack, Tensors: []string{"w*"},
		},
		Output: pipeline.Output{Path: "out/{stem}.npz", Compression: "deflate", Split: pipeline.Split{Bytes: 5e9}},
		Memory: 256 << 20,
		Stages: []stages.Stage{
			&stages.Transpose{Scope: stages.Scope{Origin: "p.yaml:9:5"}},
			&stages.Cast{To: tensor.Float16, Scope: stages.Scope{Origin: "p.yaml:10:5"}},
		},
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(sample)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	otherCase := strings.NewReplacer("raw", "RAW", "f16", "FP16", "stack", "Stack", "deflate", "DEFLATE", "GB", " gb",
		"MiB", "mib", "float16", "Half")
	for name, text := range map[string]string{
		"clean":          sample,
		"BOM":            "\ufeff" + sample,
		"CRLF":           strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":         string(wide),
		"other case":     otherCase.Replace(sample),
		"closing marker": sample + "---\n",
	} {
		equal(t, name, mustParse(t, text, nil), want)
	}
}

// stageForms pairs what follows a stage's key or flag with what it means.
var stageForms = []struct {
	name, text string
	want       stages.Stage
}{
	{"reverse", "-1", &stages.Reverse{Axes: []int{-1}}},
	{"reverse", "0,-1", &stages.Reverse{Axes: []int{0, -1}}},
	{"reverse", "[]", &stages.Reverse{Axes: []int{}}},
	{"reverse", "{}", &stages.Reverse{}},
	{"reverse", "{axes: [0, 1], innermost_first: Yes, only: no, skip: [a, '*.b']}", &stages.Reverse{
		Axes: []int{0, 1}, InnermostFirst: true, Scope: stages.Scope{Only: []string{"no"}, Skip: []string{"a", "*.b"}},
	}},
	{"transpose", "(1, 0)", &stages.Transpose{Axes: []int{1, 0}}},
	{"reshape", "[010, 1_000]", &stages.Reshape{Shape: []int64{10, 1000}}},
	{"cast", "{to: u8, overflow: SATURATE}", &stages.Cast{To: tensor.Uint8, Overflow: tensor.OverflowSaturate}},
	{"quantize", "int8", &stages.Quantize{To: tensor.Int8}},
	{"quantize", "Q4_K_M", &stages.Quantize{Scheme: "q4_k_m"}},
	{"quantize", "{to: uint4, scale: 1e-1, zero_point: [8], axis: 0, pack: false, group: null}", &stages.Quantize{
		To: tensor.Uint4, Scale: stages.Values(0.1), ZeroPoint: stages.Values(8), Blocking: stages.Blocking{Axis: new(0)}, Pack: new(false),
	}},
	{"dequantize", "{scale: [[1, 2, 3], [4, 5, .inf]], zero_point: z.npy}", &stages.Dequantize{
		Scale:     stages.Parameter{Values: []float64{1, 2, 3, 4, 5, math.Inf(1)}, Shape: tensor.Shape{2, 3}},
		ZeroPoint: stages.Parameter{Path: "z.npy"},
	}},
	{"normalize", "l2", &stages.Normalize{Norm: stages.L2}},
	{"expect", "bf16", &stages.Expect{Type: tensor.BFloat16}},
	{"expect", "[-1, 3]", &stages.Expect{Shape: []int64{-1, 3}}},
	{"clip", "{min: -.inf, max: 18446744073709551615}", &stages.Clip{Min: "-inf", Max: "18446744073709551615"}},
	{"rename", `{from: '^a\.(b)', to: ''}`, &stages.Rename{From: `^a\.(b)`, To: new("")}},
	{"rename", `{from: (b), to: '${1}c'}`, &stages.Rename{From: `(b)`, To: new("${1}c")}},
	{"slice", `"[:10, ::2]"`, &stages.Slice{Index: "[:10, ::2]"}},
	{"slice", "[:10, ::2, 3]", &stages.Slice{Index: "[:10, ::2, 3]"}},
	{"slice", "[:, 1:, ::, -2::, 1:5, ..., None, ::-1]", &stages.Slice{Index: "[:, 1:, ::, -2::, 1:5, ..., None, ::-1]"}},
	{"slice", "{index: [1:]}", &stages.Slice{Index: "[1:]"}},
	{"slice", ":10", &stages.Slice{Index: "[:10]"}},
	{"slice", "3", &stages.Slice{Index: "[3]"}},
}

func TestStagesReadAlikeInFilesAndFlags(t *testing.T) {
	for _, form := range stageForms {
		inFile := mustParse(t, "stages:\n- "+form.name+": "+form.text, nil).Stages[0]
		inFile.Selection().Origin = ""
		equal(t, form.name+": "+form.text, inFile, form.want)
		inFlag, err := spec.ParseStage(form.name, form.text)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "--"+form.name+" "+form.text, inFlag, form.want)
	}
}

func TestFlagMapNeedsNoBraces(t *testing.T) {
	got, err := spec.ParseStage("quantize", "to: int8, axis: 1")
	if err != nil {
		t.Fatal(err)
	}
	equal[stages.Stage](t, "stage", got, &stages.Quantize{To: tensor.Int8, Blocking: stages.Blocking{Axis: new(1)}})
}

func TestEveryExampleParses(t *testing.T) {
	for _, kind := range stages.Kinds() {
		name := kind.New().Name()
		inFile := mustParse(t, "stages:\n- "+name+": "+kind.Example, nil).Stages[0]
		inFile.Selection().Origin = ""
		value := strings.TrimPrefix(spec.FlagExample(kind), "--"+name+" ")
		if strings.ContainsAny(value[:1], `'"`) {
			value = value[1 : len(value)-1]
		}
		inFlag, err := spec.ParseStage(name, value)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, name, inFlag, inFile)
	}
}

var faults = []struct{ text, want string }{
	{"", "p.yaml: the pipeline is empty"},
	{"- cast", "p.yaml:1:1: expected the keys input, output and stages, but found a list"},
	{"input: a\nouput: b", `p.yaml:2:1: unknown key "ouput"; did you mean "output"?`},
	{"Input: a", `unknown key "Input"; did you mean "input"?`},
	{"threads: 4", `unknown key "threads"; use one of input, output, memory, stages`},
	{"cast: f16", `unknown key "cast"; list it under stages`},
	{"input: a\r\n# c\r\ninput: b", `p.yaml:3:1: the key "input" is repeated (first on line 1)`},
	{"input: a\n---\ninput: b", "p.yaml:3:1: a second document"},
	{"input: ''", "p.yaml:1:8: path has an empty entry"},
	{"input:\n  path:\u00a0a.npy", "p.yaml:2:3: \"path:\\u00a0a.npy\" has a no-break space"},
	{"input: *.npy", "put quotes around a glob"},
	{"input: -", `write "-" in quotes`},
	{"output: {stem}.npy", "put quotes around a value that holds {"},
	{`input: "C:\data\x.npy"`, "single quotes"},
	{"stages:\n\t- reverse", "p.yaml:2:1: not valid YAML: found character that cannot start any token; indent with spaces"},
	{"\x93NUMPY", "use tproc convert for data files"},
	{"output: [a, b]", "p.yaml:1:9: path takes text, not a list"},
	{"output: {format: safetensor}", `unknown format "safetensor"; did you mean "safetensors"?`},
	{"output: {split: 1e6}", "split takes a size such as 5GB, a number of rows, or shares"},
	{"output: {split: 0}", "split takes a size"},
	{"memory: 1,5G", `p.yaml:1:9: memory takes a size such as 256MiB, not "1,5G"`},
	{"stages: [tranpose]", `p.yaml:1:10: unknown stage "tranpose"; did you mean "transpose"?`},
	{"stages:\n- cast:f16", `write a colon and a space after "cast"`},
	{"stages:\n- cast:\n  to: f16", `p.yaml:3:3: "to" stands beside the stage "cast"`},
	{"stages:\n  reverse: 0\n  cast: f16", "p.yaml:2:3: stages is a list, not a map"},
	{"stages: [flip]", `did you mean "reverse"?`},
	{"stages: [astype: f16]", `did you mean "cast"?`},
	{"stages: [permute]", `did you mean "transpose"?`},
	{"stages: [cast: f8]", `"f8" is ambiguous`},
	{"stages: [expect: f8]", `"f8" is ambiguous`},
	{"stages: [cast: float]", `did you mean "float32" or "float64"?`},
	{"stages: [cast: torch.float]", `did you mean "float32" or "float64"?`},
	{"stages: [cast: int]", `did you mean "int32" or "int64"?`},
	{"stages: [quantize: int]", "use one of int8, int16, uint8"},
	{"stages: [cast: uint]", `did you mean "uint32" or "uint64"?`},
	{"stages: [cast: bfloat]", `did you mean "bfloat16"?`},
	{"stages: [cast: float128]", "use one of"},
	{"stages:\n-", "expected a stage"},
	{"stages:\n- reverse: {axis: 0}", `p.yaml:2:13: unknown key "axis" in reverse; did you mean "axes"?`},
	{"stages:\n- reverse: 1.5", `p.yaml:2:12: axes takes an integer, not "1.5"; for example, reverse: [0, -1]`},
	{"stages:\n- reverse: [0, ~]", "axes takes an integer, not nothing"},
	{"stages:\n- reverse: 99999999999999999999", "axes takes an integer"},
	{"stages:\n- cast: flaot16", `unknown type "flaot16"; did you mean "float16"?`},
	{"stages:\n- cast: {to:f16}", `write a colon and a space after "to"`},
	{"stages:\n- cast: {to: f16, to: f32}", `p.yaml:2:19: the key "to" is repeated`},
	{"stages:\n- quantize: q4_km", `unknown scheme "q4_km"; did you mean "q4_k_m"?`},
	{"stages:\n- quantize: {scale: [[1], [2, 3]]}", "p.yaml:2:27: the lists in scale differ"},
	{"stages:\n- quantize: {scale: [1, [2]]}", "the lists in scale differ"},
	{"stages:\n- quantize: {scale: []}", "scale has an empty list"},
	{"stages:\n- quantize:\n    scale: 0,5", `scale takes a number, a list of numbers or the path of a .npy file, not "0,5"`},
	{"stages:\n- quantize: {scale: 0,5}", `unknown key "5" in quantize`},
	{"stages:\n- clip: [0, 1]", "clip takes a map of options, not a list; for example, clip: {min: -1, max: 1}"},
	{"stages:\n- slice: [[0, 1]]", "index takes integers and ranges"},
	{"stages:\n- cast: &c {to: f16}\n- cast: {<<: *c}", "maps cannot be merged"},
	{"stages:\n- cast: {to: ${type}}", "p.yaml:2:14: ${type} is not set; add --set type=VALUE"},
	{"input: &a [*a]", "nested past the limit"},
}

func TestFaultsAreLocatedAndExplained(t *testing.T) {
	for _, fault := range faults {
		_, err := parse(fault.text, nil)
		refused(t, err, fault.want)
	}
}

func TestLimits(t *testing.T) {
	laughs := "a: &a [x, x, x, x, x, x, x, x]\n"
	for name := 'b'; name < 'z'; name++ {
		laughs += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+", ", 8) + "]\n"
	}
	_, err := parse(laughs, nil)
	refused(t, err, "expand past the limit")
	_, err = parse("input: "+strings.Repeat("${a}", 2000), map[string]string{"a": strings.Repeat("x", 1000)})
	refused(t, err, "expand past the limit")
	_, err = parse(strings.Repeat("#", spec.MaxFileSize+1), nil)
	refused(t, err, "past the limit of 128 KiB")
	_, err = parse("input: "+strings.Repeat("[", 100)+strings.Repeat("]", 100), nil)
	refused(t, err, "nested past the limit")
	_, err = parse("input: "+strings.Repeat("[", 100_000), nil)
	refused(t, err, "depth")

	deepest := strings.Repeat("[", tensor.MaxRank) + "1" + strings.Repeat("]", tensor.MaxRank)
	stage := mustParse(t, "stages:\n- normalize: {mean: "+deepest+"}", nil).Stages[0]
	equal(t, "rank", len(stage.(*stages.Normalize).Mean.Shape), tensor.MaxRank)
}

func TestAliases(t *testing.T) {
	p := mustParse(t, "stages:\n- cast: {to: f16, skip: &keep [a, '${b}']}\n- reverse: {skip: *keep}",
		map[string]string{"b": "${b}!"})
	equal(t, "skip", p.Stages[1].Selection().Skip, []string{"a", "${b}!"})
}

func TestVariablesStayText(t *testing.T) {
	for _, value := range []string{"x\noutput: y", "[a, b]", "{path: c}", "null", "*a", "a, b", "' #", "${v}"} {
		p := mustParse(t, "input: {path: ${v}}", map[string]string{"v": value})
		equal(t, value, p, &pipeline.Pipeline{Input: pipeline.Input{Paths: []string{value}}})
	}
}

func TestVariables(t *testing.T) {
	p := mustParse(t, `output: out/${name}.${type}.npy
stages:
- cast: {to: ${type}}
- transpose: ${axes}
- slice: [${n}:, :${n}]
- rename: {from: '(?P<n>a)', to: '$${n}'}`, map[string]string{"name": "a/b", "type": "f16", "axes": "1,0", "n": "3"})
	equal(t, "output", p.Output.Path, "out/a/b.f16.npy")
	equal(t, "type", p.Stages[0].(*stages.Cast).To, tensor.Float16)
	equal(t, "axes", p.Stages[1].(*stages.Transpose).Axes, []int{1, 0})
	equal(t, "index", p.Stages[2].(*stages.Slice).Index, "[3:, :3]")
	equal(t, "escape", *p.Stages[3].(*stages.Rename).To, "${n}")
	equal(t, "leading", mustParse(t, "output: ${v}/a.npy", map[string]string{"v": "../b"}).Output.Path, "../b/a.npy")

	for _, fault := range []struct{ text, value, want string }{
		{"input: a", "x", `the variable "v" is set, but the file has no ${v}`},
		{"input: a # ${v}", "x", "the file has no ${v}"},
		{"stages: ['${v}']", "reverse", "a variable cannot name a stage"},
		{"stages: [cast: {${v}: }]", "to", "unknown key"},
		{"stages: [cast: ${v}]", "{to: f16}", "unknown type"},
		{"stages: [reverse: ${v}]", "", "axes takes an integer"},
		{"output: out/${v}.npy", "../a", "out of its folder"},
		{"output: {path: ../out/a${v}}", "/../../b", "out of its folder"},
	} {
		_, err := parse(fault.text, map[string]string{"v": fault.value})
		refused(t, err, fault.want)
	}
}

func TestPathsStartFromTheFile(t *testing.T) {
	dir := t.TempDir()
	path, absolute := filepath.Join(dir, "p.yaml"), filepath.Join(t.TempDir(), "z.npy")
	if err := os.WriteFile(path, []byte("stages:\n- dequantize: {scale: s.npy, zero_point: '"+absolute+"'}"), 0o600); err != nil {
		t.Fatal(err)
	}
	p, err := spec.Load(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	stage := p.Stages[0].(*stages.Dequantize)
	equal(t, "paths", []string{p.Input.Dir, p.Output.Dir, stage.Scale.Path, stage.ZeroPoint.Path, stage.Origin},
		[]string{dir, dir, filepath.Join(dir, "s.npy"), absolute, path + ":2:3"})

	_, err = spec.Load(filepath.Join(dir, "none.yaml"), nil)
	refused(t, err, "none.yaml: ")
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{
		"256MiB": 256 << 20, "256mb": 256e6, "1G": 1 << 30, "1.5 GB": 15e8, "64Mi": 64 << 20, "4.35kb": 4350, "1024": 1024, "7B": 7,
		"": 0, "0": 0, "-1G": 0, "G": 0, "1,5G": 0, "1GG": 0, "1MBit": 0, "9999PB": 0, "nan": 0, "inf": 0,
	} {
		got, err := spec.ParseSize(text)
		if got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]pipeline.Split{"1000": {Rows: 1000}, "10_000 rows": {Rows: 10000}, "100B": {Bytes: 100}} {
		equal(t, text, mustParse(t, "output: {split: "+text+"}", nil).Output.Split, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample, "")
	f.Add("output: out/${v}\nstages: [slice: [${v}:]]", "1")
	for _, form := range stageForms {
		f.Add("stages:\n- "+form.name+": "+form.text, form.text)
	}
	for _, fault := range faults {
		f.Add(fault.text, "")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		var variables map[string]string
		if strings.Contains(text, "${v}") {
			variables = map[string]string{"v": value}
		}
		if _, err := parse(text, variables); err != nil {
			refused(t, err, "p.yaml")
		}
		for _, name := range spec.StageNames() {
			if _, err := spec.ParseStage(name, value); err != nil {
				refused(t, err, "--"+name)
			}
		}
	})
}

func TestAliasesCannotMultiplyStages(t *testing.T) {
	for aliases, refused := range map[int]bool{spec.MaxStages - 1: false, spec.MaxStages: true} {
		text := "input: a.npy\noutput: b.npy\nstages: [&t transpose" + strings.Repeat(", *t", aliases) + "]"
		if _, err := spec.Parse(strings.NewReader(text), "p.yaml", nil); refused != (err != nil) {
			t.Errorf("%d aliases: %v", aliases, err)
		}
	}
}

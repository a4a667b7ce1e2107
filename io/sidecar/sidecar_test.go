package sidecar_test

import (
	"bytes"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	npyio "codeberg.org/sbinet/npyio/npz"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/io/raw"
	"github.com/tproc/tproc/io/sidecar"
	"github.com/tproc/tproc/tensor"
)

// output is a single tensor and its bytes.
type output struct {
	*format.File
	data formattest.Filler
}

// sample gives one of the tensors of formattest.Quantized.
func sample(name string) output {
	file, data := formattest.Quantized()
	x := file.Tensors[slices.IndexFunc(file.Tensors, func(x *format.Tensor) bool { return x.Name == name })]
	x.Name = ""
	return output{&format.File{Tensors: []*format.Tensor{x}}, data}
}

// small returns an output of two equal int8 codes with a scale. If scale is 0, the output is not quantized.
func small(code byte, scale float32) output {
	x := &format.Tensor{Type: tensor.Int8, Shape: tensor.Shape{2}}
	o := output{&format.File{Tensors: []*format.Tensor{x}}, formattest.Filler{x: {code, code}}}
	if scale != 0 {
		scales := &format.Tensor{Type: tensor.Float32, Shape: tensor.Shape{1}}
		x.Quant = &format.Quant{Code: x.Type, Shape: x.Shape, Block: x.Shape, Scale: scales}
		o.data[x.Quant.Scale] = tensor.AsBytes([]float32{scale})
	}
	return o
}

func formatOf(path string) format.Format {
	if filepath.Ext(path) == ".npy" {
		return npy.Format
	}
	return raw.Format
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write commits the output like a run that is killed after stepsTaken steps. It reports whether the commit was
// complete.
func (o output) write(t *testing.T, path string, stepsTaken int) (whole bool) {
	t.Helper()
	st, x := store.NewLocal(store.LocalOptions{}), o.Tensors[0]
	layout, err := formatOf(path).Plan(o.File, format.WriteOptions{})
	must(t, err)
	codes, err := st.Create(t.Context(), path, layout.Size)
	must(t, err)
	must(t, layout.Write(t.Context(), codes, o.data))
	var params *sidecar.Pending
	if x.Quant != nil {
		name, err := sidecar.Choose(t.Context(), st, path, false)
		must(t, err)
		layout, err = sidecar.Plan(name, x, crc32.ChecksumIEEE(o.data[x]))
		must(t, err)
		params, err = sidecar.Create(t.Context(), st, name, layout.Size)
		must(t, err)
		must(t, layout.Write(t.Context(), params, o.data))
	}
	steps, err := sidecar.Steps(t.Context(), st, path, codes, params)
	must(t, err)
	st.Commit(t.Context(), steps[:min(stepsTaken, len(steps))], func(failure error) { err = failure })
	must(t, errors.Join(err, st.Close()))
	return stepsTaken >= len(steps)
}

const allSteps = 100

func read(t testing.TB, path string) (o output, err error) {
	return readFrom(t, store.LocalOptions{}, path)
}

func readFrom(t testing.TB, local store.LocalOptions, path string) (o output, err error) {
	st, options := store.NewLocal(local), formattest.Options()
	defer func() { must(t, st.Close()) }()
	in, err := st.Open(t.Context(), path)
	if err != nil {
		return o, err
	}
	opened := []store.OpenInput{in}
	defer func() {
		if o.File != nil && o.Close != nil {
			must(t, o.Close())
		}
		for _, in := range opened {
			must(t, in.Close())
		}
	}()
	if formatOf(path).Name == "raw" {
		if options, err = sidecar.RawOptions(t.Context(), st, path, options); err != nil {
			return o, err
		}
		if options.Type.IsZero() {
			options.Type = tensor.Int8
		}
	}
	if o.File, err = formatOf(path).Read(t.Context(), in, options); err != nil {
		return o, err
	}
	more, err := sidecar.Attach(t.Context(), st, path, o.File, options)
	opened = append(opened, more...)
	if err != nil {
		return o, err
	}
	o.data, err = formattest.Load(o.File)
	return o, err
}

func (o output) wantAt(t *testing.T, path string) {
	t.Helper()
	got, err := read(t, path)
	must(t, err)
	formattest.WantSame(t, got.File, got.data, o.File, o.data)
}

func TestPaths(t *testing.T) {
	for codes, want := range map[string]string{
		"w.npy": "w.quant.npz", "a.b/w": "a.b/w.quant.npz", "w.f16.i8bin": "w.f16.quant.npz",
		"s3://bucket//a/w.npy": "s3://bucket//a/w.quant.npz",
	} {
		if got := sidecar.Path(codes); got != want || !sidecar.IsSidecar(got) || sidecar.IsSidecar(codes) {
			t.Errorf("%s gave %s, want %s", codes, got, want)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	for _, name := range []string{"packed", "fp8", "scalar"} {
		for _, base := range []string{"w.npy", "w.bin"} {
			path := filepath.Join(t.TempDir(), base)
			sample(name).write(t, path, allSteps)
			sample(name).wantAt(t, path)
		}
	}
}

func TestVersion1StaysReadable(t *testing.T) {
	sample("packed").wantAt(t, "testdata/v1.npy")
	small(1, 0.5).wantAt(t, "testdata/interrupted.npy")
}

func TestOthersReadScaleAndZeroPoint(t *testing.T) {
	o := small(1, 0.5)
	layout, err := sidecar.Plan(sidecar.Usual("w.npy"), o.Tensors[0], 0)
	must(t, err)
	written := formattest.Write(t, layout, o.data)
	theirs, err := npyio.NewReader(bytes.NewReader(written), int64(len(written)))
	must(t, err)
	var scale []float32
	var zeroPoint []int8
	must(t, errors.Join(theirs.Read("scale.npy", &scale), theirs.Read("zero_point.npy", &zeroPoint)))
	if len(theirs.Keys()) != 2 || !slices.Equal(scale, []float32{0.5}) || !slices.Equal(zeroPoint, []int8{0}) {
		t.Errorf("got %v: %v and %v", theirs.Keys(), scale, zeroPoint)
	}
	if other, _ := sidecar.Plan(sidecar.Usual("w.npy"), o.Tensors[0], 1<<32-1); other.Size != layout.Size {
		t.Error("the size depends on the fingerprint")
	}
}

func TestSidecarOfOtherCodes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "w.npy")
	small(1, 0.5).write(t, path, allSteps)
	codes, params := formattest.Contents(t, path), formattest.Contents(t, sidecar.Path(path))
	square, squareParams := formattest.Contents(t, "testdata/v1.npy"), formattest.Contents(t, "testdata/v1.quant.npz")
	replace := func(in []byte, from, to string) []byte { return bytes.Replace(in, []byte(from), []byte(to), 1) }
	for _, c := range []struct {
		codes, params []byte
		want          string
	}{
		{replace(codes, "\n\x01", "\n\x02"), params, "belongs to other codes: the fingerprint differs"},
		{replace(codes, "|i1", "|u1"), params, "calls for codes of int8 [2], not uint8 [2]"},
		{replace(square, "False", "True "), squareParams, "not in little-endian C order"},
		{codes, replace(params, "\x00\x00\x00\x3f", "\x00\x00\x00\x40"), `w.quant.npz": member "scale.npy" is damaged`},
		{codes, params[:100], "cut short"},
		{codes, replace(params, `sidecar":1`, `sidecar":2`), "version 2"},
		{codes, replace(params, "tproc.sidecar", "another.thing"), "no record"},
		{codes, formattest.Contents(t, "testdata/interrupted.quant.npz"), "is missing"},
	} {
		must(t, errors.Join(os.WriteFile(path, c.codes, 0o666), os.WriteFile(sidecar.Path(path), c.params, 0o666)))
		_, err := read(t, path)
		formattest.WantError(t, err, c.want)
	}
}

func TestNoSidecarCostsOneOpen(t *testing.T) {
	path, opens := filepath.Join(t.TempDir(), "w.npy"), 0
	small(1, 0).write(t, path, allSteps)
	_, err := readFrom(t, store.LocalOptions{Fault: func(op, at string) error {
		if op == "open" && at != path {
			opens++
		}
		return nil
	}}, path)
	if err != nil || opens > 1 {
		t.Errorf("%d opens, %v", opens, err)
	}
}

func TestFilesThatShareASidecarName(t *testing.T) {
	folder := t.TempDir()
	first, second := filepath.Join(folder, "w.bin"), filepath.Join(folder, "w.npy")
	small(1, 0.5).write(t, first, allSteps)
	small(1, 0).write(t, second, allSteps)
	small(1, 0.5).wantAt(t, first)
	small(1, 0).wantAt(t, second)

	st := store.NewLocal(store.LocalOptions{})
	_, err := sidecar.Create(t.Context(), st, sidecar.Usual(second), -1)
	formattest.WantError(t, err, "holds the parameters of")
	must(t, st.Close())

	renamed := filepath.Join(folder, "w.raw")
	must(t, os.Rename(first, renamed))
	small(1, 0.5).wantAt(t, renamed)
	sample("plain").write(t, second, allSteps)
	sample("plain").wantAt(t, second)
}

func TestASecondFileTakesTheLongName(t *testing.T) {
	folder := t.TempDir()
	in := func(name string) string { return filepath.Join(folder, name) }
	small(1, 0.5).write(t, in("w.bin"), allSteps)
	small(2, 0.25).write(t, in("w.npy"), allSteps)
	small(3, 2).write(t, in("w.npy"), allSteps)
	small(4, 4).write(t, in("w.npy.npy"), allSteps) // its usual name is the long one of w.npy
	small(1, 0.5).wantAt(t, in("w.bin"))
	small(3, 2).wantAt(t, in("w.npy"))
	small(4, 4).wantAt(t, in("w.npy.npy"))

	must(t, errors.Join(os.Remove(in("w.bin")), os.Remove(in("w.quant.npz"))))
	small(3, 2).wantAt(t, in("w.npy"))
	small(5, 0).write(t, in("w.npy"), allSteps)
	small(5, 0).wantAt(t, in("w.npy"))
	if _, err := os.Stat(in("w.npy.quant.npz")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("plain data left the sidecar: %v", err)
	}
}

func FuzzAttach(f *testing.F) {
	f.Add(formattest.Contents(f, "testdata/v1.quant.npz"))
	f.Add(formattest.Contents(f, "testdata/interrupted.quant.npz"))
	path := filepath.Join(f.TempDir(), "w.npy")
	must(f, os.WriteFile(path, formattest.Contents(f, "testdata/v1.npy"), 0o666))
	f.Fuzz(func(t *testing.T, params []byte) {
		must(t, os.WriteFile(sidecar.Path(path), params, 0o666))
		got, err := read(t, path)
		if err != nil {
			formattest.WantError(t, err, "")
		} else if q := got.Tensors[0].Quant; q != nil && !q.Scale.Shape.Equal(q.Shape.Grid(q.Block)) {
			t.Errorf("scales of shape %v for %+v", q.Scale.Shape, q)
		}
	})
}

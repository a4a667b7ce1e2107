package torch_test

import (
	"archive/zip"
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/formats"
	"github.com/tproc/tproc/io/safetensors"
	"github.com/tproc/tproc/io/torch"
)

// testdata/make.py writes the files, and has the safetensors library write what they should hold.

func contents(t testing.TB, name string) []byte { return formattest.Contents(t, "testdata/"+name) }

func read(t testing.TB, data []byte, take ...string) (*format.File, error) {
	options := formattest.Options()
	if take != nil {
		options.Take = func(name string) bool { return slices.Contains(take, name) }
	}
	file, _, err := formattest.TryRead(t, torch.Format, formattest.Bytes("x.pt", data), options)
	return file, err
}

func namesOf(file *format.File) (names []string) {
	for _, x := range file.Tensors {
		names = append(names, x.Name)
	}
	return names
}

// wantTensors compares a file's tensors with those of a safetensors file.
func wantTensors(t *testing.T, got *format.File, gotData formattest.Filler, expected string) {
	t.Helper()
	want, wantData := formattest.Read(t, safetensors.Format, formattest.Bytes(expected, contents(t, expected)))
	for _, x := range want.Tensors {
		at := slices.Index(namesOf(got), x.Name)
		if at < 0 || len(got.Tensors) != len(want.Tensors) {
			t.Fatalf("got %q, want %q", namesOf(got), namesOf(want))
		}
		if y := got.Tensors[at]; y.Type != x.Type || !y.Shape.Equal(x.Shape) || !bytes.Equal(gotData[y], wantData[x]) {
			t.Errorf("%s is %v %v %x, want %v %v %x", x.Name, y.Type, y.Shape, gotData[y], x.Type, x.Shape, wantData[x])
		}
	}
}

// repack writes an archive again with its members deflated, in reverse order. Change may alter them, or drop them by giving nil.
func repack(data []byte, change func(name string, content []byte) []byte) []byte {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for _, member := range slices.Backward(must.Get(zip.NewReader(bytes.NewReader(data), int64(len(data)))).File) {
		_, name, _ := strings.Cut(member.Name, "/")
		if content := change(name, must.Get(io.ReadAll(must.Get(member.Open())))); content != nil {
			must.Get(must.Get(w.Create(member.Name)).Write(content))
		}
	}
	if err := w.Close(); err != nil {
		panic(err)
	}
	return packed.Bytes()
}

// with gives views.pt with other content in one member.
func with(t testing.TB, member string, content []byte) []byte {
	return repack(contents(t, "views.pt"), func(name string, old []byte) []byte {
		if name == member {
			return content
		}
		return old
	})
}

func TestViews(t *testing.T) {
	for _, data := range [][]byte{contents(t, "views.pt"), contents(t, "views_legacy.pt"), with(t, "", nil)} {
		pipe := store.NewPipeInput(t.Context(), "-", bytes.NewReader(data), formattest.Options().Scratch)
		defer func() { must.OK(t, pipe.Close()) }()
		for _, in := range []store.Input{formattest.Bytes("x.bin", data), pipe} {
			if f, err := formats.Detect(in, false); f != &torch.Format {
				t.Fatalf("detected %v, %v", f, err)
			}
			file, elements := formattest.Read(t, torch.Format, in)
			wantTensors(t, file, elements, "views.safetensors")
		}
	}
}

func TestDataIsUsedInPlace(t *testing.T) {
	in := formattest.Bytes("x.pt", contents(t, "views.pt"))
	for _, x := range must.Get(torch.Format.Read(t.Context(), in, formattest.Options())).Tensors {
		isPart := slices.Contains([]string{"slice", "expanded", "windows", "scalar", "empty"}, x.Name)
		if x.Data.Source != io.ReaderAt(in) || (x.Data.Check == nil) != isPart {
			t.Errorf("%s has the source %T and the check %v", x.Name, x.Data.Source, x.Data.Check)
		}
	}
}

func TestNestedValues(t *testing.T) {
	file := must.Get(read(t, contents(t, "nested.pt")))
	if got := namesOf(file); !slices.Equal(got, []string{"model.w", "states.0.0.0"}) {
		t.Errorf("got %q", got)
	}
	if !strings.HasSuffix(file.Notice, `"states.0.0.1", "epoch", "args"`) {
		t.Errorf("the notice is %q", file.Notice)
	}
}

func TestTensorsThatAreRefusedByName(t *testing.T) {
	data := contents(t, "odd.pt")
	for name, want := range map[string]string{
		"sparse":                    "it is a sparse tensor",
		"quantized":                 "it is a quantized tensor",
		"meta":                      "it is a tensor without data",
		"conj":                      `its "conj" bit is set`,
		"array":                     "it is a NumPy array",
		"module._parameters.weight": `it lies inside an object of class "torch.nn.modules.linear.Linear"`,
		"keyed.?":                   "it lies under a key of class tuple",
		"a.b":                       "two tensors have this name",
	} {
		_, err := read(t, data, name)
		formattest.WantError(t, err, `tensor "`+name+`": `+want)
	}
	if file, err := read(t, data, "w"); err != nil || file.Tensors[0].Name != "w" {
		t.Errorf("the other tensor gives %v", err)
	}
}

// view pickles a view of the 24 floats of views.pt.
func view(offset, shape, strides string) string {
	return "ctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x18tQ" +
		offset + "(" + shape + "t(" + strides + "t\x89}tR"
}

func TestBadFiles(t *testing.T) {
	pickled := func(text string) []byte { return with(t, "data.pkl", []byte(text+".")) }
	one := view("K\x00", "", "")
	const huge = "\x8a\x08\x00\x00\x00\x00\x00\x00\x00\x40"
	views, legacy := contents(t, "views.pt"), contents(t, "views_legacy.pt")
	const five = "\x00\x00\xa0\x40"
	for _, c := range []struct {
		want string
		data []byte
	}{
		{"past the end of its storage", pickled(view("K\x18", "", ""))},
		{"past the end of its storage", pickled(view("K\x01", "K\x04K\x06", "K\x06K\x01"))},
		{"past the end of its storage", pickled(view("K\x00", "K\x05", huge))},
		{"4 PiB", pickled(view("K\x00", huge, "K\x00"))},
		{"does not describe the tensor", pickled(view("K\x00", "K\x02", "J\xff\xff\xff\xff"))},
		{"holds itself", pickled("]q\x00(" + one + "h\x00e")},
		{"nested past the limit", pickled(one + strings.Repeat("\x85", 1000))},
		{"raise memory", pickled(one + strings.Repeat("2\x86", 60))},
		{"raise memory", pickled("]" + strings.Repeat("]a", 1<<20))},
		{"an empty key", pickled("}U\x00" + one + "s")},
		{"holds no tensors", pickled("]q\x00h\x00a")},
		{`lacks the member "data/0"`, with(t, "data/0", nil)},
		{"has 3 bytes, and its storage 96", with(t, "data/0", []byte("abc"))},
		{"neither little nor big", with(t, "byteorder", []byte("middle"))},
		{"without the data.pkl", with(t, "data.pkl", nil)},
		{`"views/data/0" is damaged`, bytes.Replace(views, []byte(five), []byte("five"), 1)},
		{`"views/data.pkl" is damaged`, bytes.Replace(views, []byte("whole"), []byte("while"), 1)},
		{"cut short", views[:len(views)-30]},
		{"cut short", legacy[:len(legacy)-1]},
		{"laid end to end", slices.Concat(legacy, legacy)},
		{"tar archive", append(make([]byte, 257), "ustar"...)},
	} {
		_, err := read(t, c.data)
		formattest.WantError(t, err, c.want)
	}
	// Tensors that are not wanted take no memory, so only the count of visits ends this.
	_, err := read(t, pickled("ctorch._utils\n_rebuild_qtensor\n)R"+strings.Repeat("2\x86", 60)), "none")
	formattest.WantError(t, err, "counting each use")
}

func TestCorpus(t *testing.T) {
	for _, path := range formattest.Corpus(t, "torch/*.pt") {
		file, err := read(t, formattest.Contents(t, path))
		if err != nil || len(file.Tensors) != 1 || !strings.Contains(path, "_"+file.Tensors[0].Type.String()+"_") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// fuzzRead checks that whatever is accepted lies inside its source. A view may repeat elements, so it reads only small ones.
func fuzzRead(t *testing.T, file *format.File, err error) {
	if err != nil {
		formattest.WantError(t, err, "")
		return
	}
	for _, x := range file.Tensors {
		_, inflates := x.Data.Source.(*store.Stream)
		if x.Bytes() > 1<<12 || inflates {
			continue
		}
		if _, err := formattest.ReadAll(x); err != nil && !strings.Contains(err.Error(), "damaged") {
			t.Error(err)
		}
	}
	if file.Close != nil {
		must.OK(t, file.Close())
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"views.pt", "views_legacy.pt", "nested.pt"} {
		f.Add(contents(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := torch.Format.Read(t.Context(), formattest.Bytes("x.pt", data), formattest.Options())
		fuzzRead(t, file, err)
	})
}

// FuzzPickle gives each input its CRC, which would stop most changes to a whole file.
func FuzzPickle(f *testing.F) {
	for _, name := range []string{"views.pt", "nested.pt", "odd.pt"} {
		repack(contents(f, name), func(name string, content []byte) []byte {
			if name == "data.pkl" {
				f.Add(content)
			}
			return nil
		})
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		options := formattest.Options()
		options.Take = func(string) bool { return false }
		file, err := torch.Format.Read(t.Context(), formattest.Bytes("x.pt", with(t, "data.pkl", text)), options)
		fuzzRead(t, file, err)
	})
}

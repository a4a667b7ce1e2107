package formattest

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// Options gives what a reader has in a run with a small budget.
func Options() format.ReadOptions {
	return format.ReadOptions{Scratch: store.NewScratchSpace(os.TempDir(), 1<<20), Memory: 16 << 20}
}

// Pipe is an input that gives data as a pipe would. Asking for its size fails the test.
func Pipe(t testing.TB, name string, data []byte) store.Input {
	return sizeless{Bytes(name, data), t}
}

type sizeless struct {
	store.Input
	t testing.TB
}

func (s sizeless) Piped() bool { return true }

func (s sizeless) Size() (int64, error) {
	s.t.Error("the size of a pipe was asked for")
	return 0, io.ErrNoProgress
}

// Contents reads a file of test data.
func Contents(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Glob lists files of test data, of which there must be some.
func Glob(t testing.TB, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s (%v)", pattern, err)
	}
	return paths
}

// Corpus lists public test files by a pattern below $TPROC_CORPUS. It skips the test if that is not set.
func Corpus(t testing.TB, pattern string) []string {
	t.Helper()
	root := os.Getenv("TPROC_CORPUS")
	if root == "" {
		t.Skip("TPROC_CORPUS is not set")
	}
	return Glob(t, filepath.Join(root, pattern))
}

// Read describes an input and loads its tensors.
func Read(t testing.TB, f format.Format, in store.Input) (*format.File, Filler) {
	t.Helper()
	file, data, err := TryRead(t, f, in, Options())
	if err != nil {
		t.Fatalf("reading %s: %v", in.Name(), err)
	}
	return file, data
}

// TryRead is Read for an input that may be refused.
func TryRead(t testing.TB, f format.Format, in store.Input, options format.ReadOptions) (*format.File, Filler, error) {
	file, err := f.Read(t.Context(), in, options)
	if err != nil {
		return nil, nil, err
	}
	if file.Close != nil {
		defer file.Close() //nolint:errcheck // only read
	}
	data, err := Load(file)
	return file, data, err
}

// Encode plans and writes a file.
func Encode(t testing.TB, f format.Format, file *format.File, data Filler, options format.WriteOptions) []byte {
	t.Helper()
	layout, err := f.Plan(file, options)
	if err != nil {
		t.Fatalf("planning: %v", err)
	}
	return Write(t, layout, data)
}

// WantError checks that err is one line that contains want.
func WantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.ContainsAny(err.Error(), "\n\r\x1b") {
		t.Errorf("got the error %q, want one line with %q", err, want)
	}
}

// WantSame checks that two files have the same tensors, in any order, with the same parameters.
func WantSame(t testing.TB, got *format.File, gotData Filler, want *format.File, wantData Filler) {
	t.Helper()
	if got, want := summarize(got, gotData), summarize(want, wantData); !reflect.DeepEqual(got, want) {
		t.Errorf("got the tensors\n%v\nwant\n%v", got, want)
	}
}

type summary struct{ typ, shape, data, code, codeShape, block string }

func summarize(file *format.File, data Filler) map[string][]summary {
	all := map[string][]summary{}
	for _, t := range file.Tensors {
		stored := []*format.Tensor{t}
		if t.Quant != nil {
			stored = append(stored, t.Quant.Scale, t.Quant.ZeroPoint)
		}
		for _, each := range stored {
			if each == nil {
				continue
			}
			s := summary{typ: each.Type.String(), shape: each.Shape.String(), data: string(data[each])}
			if q := each.Quant; q != nil {
				s.code = q.Code.String()
				s.codeShape = q.Shape.String()
				s.block = q.Block.String()
			}
			all[t.Name] = append(all[t.Name], s)
		}
	}
	return all
}

// Fuzz checks that any bytes are either refused in one line, or are tensors that survive writing and reading again.
func Fuzz(f *testing.F, subject format.Format, seeds ...[]byte) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if subject.Sniff != nil {
			subject.Sniff(input[:min(len(input), format.SniffBytes)])
		}
		file, data, err := TryRead(t, subject, Bytes("fuzz", input), Options())
		if err != nil {
			WantError(t, err, "")
			return
		}
		layout, err := subject.Plan(file, format.WriteOptions{})
		if err != nil {
			WantError(t, err, "")
			return
		}
		written := Write(t, layout, data)
		again, againData := Read(t, subject, Bytes("again", written))
		if subject.SingleTensor && file.Tensors[0].Type.Size() == 1 && file.Tensors[0].Type.IsFloat() {
			// .npy has no name for a float8, so the user gives it again.
			again.Tensors[0].Type = file.Tensors[0].Type
		}
		WantSame(t, again, againData, file, data)
		if !bytes.Equal(Encode(t, subject, again, againData, format.WriteOptions{}), written) {
			t.Error("a second copy differs from the first")
		}
	})
}

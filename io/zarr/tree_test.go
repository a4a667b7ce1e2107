package zarr

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/tensor"
)

// files is a store in memory, by its keys.
type files map[string]string

// memoryTree reads and writes files. The methods that it leaves to the nil interfaces are not used by the format.
type memoryTree struct {
	store.Tree
	store.Output
	files files
}

func (memoryTree) Name() string              { return "x.zarr" }
func (memoryTree) Prefetch(store.Part)       {}
func (memoryTree) Watch(_, _ []string) error { return nil }

func (m memoryTree) List(folder string) (names, plain []string, _ error) {
	for key := range m.files {
		rest, isInside := strings.CutPrefix(key, folder)
		if name, _, isFolder := strings.Cut(rest, "/"); isInside && isFolder {
			names = append(names, name)
		} else if isInside {
			plain = append(plain, name)
		}
	}
	slices.Sort(names)
	slices.Sort(plain)
	return slices.Compact(names), plain, nil
}

func (m memoryTree) Open(part store.Part) (store.OpenPart, error) {
	content, found := m.files[part.Key]
	if !found {
		return nil, fs.ErrNotExist
	}
	offset, length := part.Within(int64(len(content)))
	return memoryPart{strings.NewReader(content[offset : offset+length])}, nil
}

func (m memoryTree) Put(key string, content []byte) error {
	m.files[key] = string(content)
	return nil
}

func (m memoryTree) PutLast(key string, content []byte) error { return m.Put(key, content) }

func (m memoryTree) Create(key string) (store.TreeFile, error) {
	return &memoryFile{tree: m, key: key}, nil
}

type memoryPart struct{ *strings.Reader }

func (memoryPart) Close() error    { return nil }
func (memoryPart) Version() uint64 { return 0 }

type memoryFile struct {
	tree    memoryTree
	key     string
	content []byte
}

func (f *memoryFile) WriteAt(p []byte, offset int64) (int, error) {
	f.content = append(f.content, make([]byte, max(0, int(offset)+len(p)-len(f.content)))...)
	return copy(f.content[offset:], p), nil
}

func (f *memoryFile) Close() error { return f.tree.Put(f.key, f.content) }

func (f files) with(key, content string) files {
	changed := maps.Clone(f)
	changed[key] = content
	return changed
}

// edited replaces a piece of one file.
func (f files) edited(t testing.TB, key, old, replacement string) files {
	t.Helper()
	if !strings.Contains(f[key], old) {
		t.Fatalf("%s lacks %s", key, old)
	}
	return f.with(key, strings.Replace(f[key], old, replacement, 1))
}

// member gives the compact JSON at a path of keys in a file, or "".
func (f files) member(key string, path ...string) string {
	object := must.Get(pyjson.Parse([]byte(f[key])))
	for _, name := range path[:len(path)-1] {
		object = pyjson.Get[pyjson.Object](object, name)
	}
	if at := object.Find(path[len(path)-1]); at >= 0 {
		return string(pyjson.Encode(object[at].Value))
	}
	return ""
}

func loadFiles(t testing.TB, folder string) files {
	loaded, root := files{}, os.DirFS(folder)
	must.OK(t, fs.WalkDir(root, ".", func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			loaded[key] = string(must.Get(fs.ReadFile(root, key)))
		}
		return err
	}))
	return loaded
}

func tryRead(t testing.TB, f files) (*format.File, formattest.Filler, error) {
	return formattest.TryRead(t, Format, memoryTree{files: f}, formattest.Options())
}

func mustRead(t testing.TB, f files) (*format.File, formattest.Filler) {
	t.Helper()
	return formattest.Read(t, Format, memoryTree{files: f})
}

func tryWrite(t testing.TB, to format.Format, file *format.File, data formattest.Filler, options format.WriteOptions) (files, error) {
	layout, err := to.Plan(file, options)
	if err != nil {
		return nil, err
	}
	written := files{}
	return written, layout.Write(t.Context(), memoryTree{files: written}, data)
}

func mustWrite(t testing.TB, to format.Format, file *format.File, data formattest.Filler, options format.WriteOptions) files {
	t.Helper()
	written, err := tryWrite(t, to, file, data, options)
	must.OK(t, err)
	return written
}

// ramp gives a file of one tensor without a name, whose bytes count from 1 to 251 over and over.
func ramp(typ tensor.Type, shape ...int64) (*format.File, formattest.Filler) {
	x := &format.Tensor{Type: typ, Shape: shape}
	data := make([]byte, x.Bytes())
	for i := range data {
		data[i] = byte(i%251 + 1)
	}
	return &format.File{Tensors: []*format.Tensor{x}}, formattest.Filler{x: data}
}

func wantBytes(t testing.TB, f files, want []byte) {
	t.Helper()
	file, data := mustRead(t, f)
	if got := data[file.Tensors[0]]; !bytes.Equal(got, want) {
		t.Errorf("got the bytes %.64x, want %.64x", got, want)
	}
}

// These have two elements in one chunk, which is missing.
var (
	array2 = files{arrayFile: `{"zarr_format":2,"shape":[2],"chunks":[2],"dtype":"<i2","compressor":null,"fill_value":0,"order":"C","filters":null}`}
	array3 = files{nodeFile: `{"zarr_format":3,"node_type":"array","shape":[2],"data_type":"int16","fill_value":0,"attributes":{},` +
		`"chunk_grid":{"name":"regular","configuration":{"chunk_shape":[2]}},"chunk_key_encoding":{"name":"default"},"codecs":[` + little + `]}`}
)

const (
	little = `{"name":"bytes","configuration":{"endian":"little"}}`
	group3 = `{"zarr_format":3,"node_type":"group"}`
)

func sharding(codecs, indexCodecs string) string {
	return `{"name":"sharding_indexed","configuration":{"chunk_shape":[1],"codecs":[` + codecs + `],"index_codecs":[` + indexCodecs + `]}}`
}

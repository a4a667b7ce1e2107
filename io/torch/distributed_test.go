package torch_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/must"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/torch"
)

// readDistributed reads testdata/sharded with other metadata, and perhaps with a change to its other files.
func readDistributed(t *testing.T, metadata []byte, options format.ReadOptions, change func([]byte) []byte) (*format.File, error) {
	d, err := torch.ReadDistributed(t.Context(), formattest.Bytes(torch.MetadataName, metadata), options)
	if err != nil {
		return nil, err
	}
	files := map[string]store.Input{}
	for _, name := range d.Files {
		data, err := fs.ReadFile(os.DirFS("testdata/sharded"), name)
		if err != nil {
			return nil, fmt.Errorf("%q is missing", name)
		}
		if change != nil {
			data = change(data)
		}
		files[name] = formattest.Bytes(name, data)
	}
	return d.Read(t.Context(), files, 2, options)
}

func TestDistributed(t *testing.T) {
	file := must.Get(readDistributed(t, contents(t, "sharded/.metadata"), formattest.Options(), nil))
	wantTensors(t, file, must.Get(formattest.Load(file)), "sharded.safetensors")
	if !strings.Contains(file.Notice, `"epoch"`) {
		t.Errorf("the notice is %q", file.Notice)
	}
}

func TestChunksOfOtherTensorsAreNotRead(t *testing.T) {
	spoilHalves := func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("HalfStorage"), []byte("HalfSpoiled")) }
	options := formattest.Options()
	_, err := readDistributed(t, contents(t, "sharded/.metadata"), options, spoilHalves)
	formattest.WantError(t, err, `tensor "blocks": the chunk at [0, 0]`)
	options.Take = func(name string) bool { return name != "blocks" }
	if file, err := readDistributed(t, contents(t, "sharded/.metadata"), options, spoilHalves); err != nil || len(file.Tensors) != 4 {
		t.Errorf("got %v", err)
	}
}

func TestDamagedChunks(t *testing.T) {
	metadata := contents(t, "sharded/.metadata")
	_, err := readDistributed(t, metadata, formattest.Options(), func(data []byte) []byte { return data[:len(data)/2] })
	formattest.WantError(t, err, "cut short")

	const thirty = "\x00\x00\xf0\x41"
	file := must.Get(readDistributed(t, metadata, formattest.Options(), func(data []byte) []byte {
		return bytes.ReplaceAll(data, []byte(thirty), []byte("more"))
	}))
	_, err = formattest.Load(file)
	formattest.WantError(t, err, "CRC-32")
}

// metadataOf pickles the metadata of a float32 matrix "x". Each box is two offsets and two sizes, and lies at the
// start of the first file, with some more attributes.
func metadataOf(rows, columns byte, boxes [][4]byte, more string) []byte {
	text := func(s string) string { return string([]byte{'U', byte(len(s))}) + s }
	size := func(a, b byte) string { return "ctorch\nSize\n" + string([]byte{'K', a, 'K', b}) + "\x86\x85R" }
	object := func(class, state string) string {
		return "ctorch.distributed.checkpoint." + class + "\n)\x81}(" + state + "ub"
	}
	var chunks, ranges strings.Builder
	for _, box := range boxes {
		chunks.WriteString(object("metadata\nChunkStorageMetadata", text("offsets")+size(box[0], box[1])+text("sizes")+size(box[2], box[3])))
		ranges.WriteString(object("metadata\nMetadataIndex", text("fqn")+text("x")+text("offset")+size(box[0], box[1])))
		ranges.WriteString(object("filesystem\n_StorageInfo",
			text("relative_path")+text("__0_0.distcp")+text("offset")+"K\x00"+text("length")+"K\x01"+more))
	}
	properties := object("metadata\nTensorProperties", text("dtype")+"ctorch\nfloat32\n")
	x := object("metadata\nTensorStorageMetadata",
		text("properties")+properties+text("size")+size(rows, columns)+text("chunks")+"]("+chunks.String()+"e")
	return []byte(object("metadata\nMetadata",
		text("state_dict_metadata")+"}"+text("x")+x+"s"+text("storage_data")+"}("+ranges.String()+"u") + ".")
}

func TestChunksMustCoverTheTensor(t *testing.T) {
	for _, c := range []struct {
		want  string
		boxes [][4]byte
	}{
		{"only 6 of its 9", [][4]byte{{0, 0, 2, 3}}},
		{"only 6 of its 9", [][4]byte{{0, 0, 2, 3}, {0, 0, 2, 3}}},
		{"overlap", [][4]byte{{0, 0, 2, 3}, {1, 0, 2, 3}}},
		{"does not lie inside", [][4]byte{{1, 0, 3, 3}}},
		{"overlap and leave gaps", [][4]byte{{0, 0, 2, 3}, {1, 0, 1, 3}}},
		{"overlap and leave gaps", [][4]byte{{0, 0, 1, 3}, {1, 0, 2, 2}, {1, 1, 2, 1}}},
		{"in rows and columns", [][4]byte{{0, 0, 1, 2}, {0, 2, 2, 1}, {2, 1, 1, 2}, {1, 0, 2, 1}, {1, 1, 1, 1}}},
	} {
		_, err := readDistributed(t, metadataOf(3, 3, c.boxes, ""), formattest.Options(), nil)
		formattest.WantError(t, err, c.want)
	}
	zstd := "U\x15transform_descriptors]U\x0dstream.zstd/1a"
	_, err := readDistributed(t, metadataOf(3, 3, [][4]byte{{0, 0, 3, 3}}, zstd), formattest.Options(), nil)
	formattest.WantError(t, err, "compressed")
}

func FuzzMetadata(f *testing.F) {
	f.Add(contents(f, "sharded/.metadata"))
	f.Fuzz(func(t *testing.T, metadata []byte) {
		file, err := readDistributed(t, metadata, formattest.Options(), nil)
		fuzzRead(t, file, err)
	})
}

// Package formats is the table of file formats, and tells which of them a file has.
// Other packages learn about a format from the traits in its row, and never ask which format it is.
package formats

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/csv"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/io/npz"
	"github.com/tproc/tproc/io/parquet"
	"github.com/tproc/tproc/io/raw"
	"github.com/tproc/tproc/io/safetensors"
	"github.com/tproc/tproc/io/torch"
	"github.com/tproc/tproc/io/vectors"
	"github.com/tproc/tproc/io/zarr"
)

var table = []*format.Format{
	&npy.Format, &npz.Format, &arrow.File, &arrow.Stream, &arrow.Tensor, &parquet.Format,
	&safetensors.Format, &raw.Format, &vectors.Fbin, &vectors.Fvecs, &gguf.Format,
	&csv.Format, &torch.Format, &zarr.Format, &zarr.Version2,
}

// Register adds a format to the table. It must be called before any run starts.
func Register(f *format.Format) { table = append(table, f) }

// Names returns the names of the formats.
func Names() []string {
	names := make([]string, len(table))
	for i, f := range table {
		names[i] = f.Name
	}
	return names
}

// List names, for a message, the formats that an output can have.
func List() string { return listOf((*format.Format).Writable) }

// readableList is List for an input.
func readableList() string { return listOf((*format.Format).Readable) }

func listOf(wanted func(*format.Format) bool) string {
	names := slices.DeleteFunc(Names(), func(name string) bool { return !wanted(ByName(name)) })
	return strings.Join(names, ", ")
}

// ForInput returns the format that an input is said to have, or nil for the empty name.
func ForInput(name string) (*format.Format, error) {
	f := ByName(name)
	switch {
	case f == nil && name != "":
		return nil, fmt.Errorf("unknown format %q; the formats are %s", name, readableList())
	case f != nil && !f.Readable():
		return nil, fmt.Errorf("%s can be written but not read; %s", name, f.NoRead)
	}
	return f, nil
}

// ByName returns the format that has a name, or nil.
func ByName(name string) *format.Format {
	return find(func(f *format.Format) bool { return f.Name == name })
}

// ByExtension returns the format that an input's extension stands for, or nil. It is never one that can only be written.
func ByExtension(path string) *format.Format {
	return withExtension(path, (*format.Format).Readable)
}

// ByOutputExtension returns the format that an output's extension stands for, or nil. It is never one that can only be read.
func ByOutputExtension(path string) *format.Format {
	return withExtension(path, (*format.Format).Writable)
}

func withExtension(path string, wanted func(*format.Format) bool) *format.Format {
	extension := extensionOf(path)
	return find(func(f *format.Format) bool { return wanted(f) && slices.Contains(f.Extensions, extension) })
}

func find(matches func(*format.Format) bool) *format.Format {
	if i := slices.IndexFunc(table, matches); i >= 0 {
		return table[i]
	}
	return nil
}

func extensionOf(path string) string { return strings.ToLower(filepath.Ext(path)) }

// IsSingleTensor reports whether a path has the extension of a format that holds one tensor.
func IsSingleTensor(path string) bool {
	f := ByExtension(path)
	return f != nil && f.SingleTensor
}

// IsHeaderless reports whether a path has the extension of a format that holds only elements.
func IsHeaderless(path string) bool {
	f := ByExtension(path)
	return f != nil && f.Headerless
}

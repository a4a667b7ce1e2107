// Package formats is the table of file formats, and tells which of them a file has.
// Other packages learn about a format from the traits in its row, and never ask which format it is.
package formats

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/arrow"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/io/npy"
	"github.com/tproc/tproc/io/npz"
	"github.com/tproc/tproc/io/parquet"
	"github.com/tproc/tproc/io/raw"
	"github.com/tproc/tproc/io/safetensors"
	"github.com/tproc/tproc/io/vectors"
)

var table = []*format.Format{
	&npy.Format, &npz.Format, &arrow.File, &arrow.Stream, &arrow.Tensor, &parquet.Format,
	&safetensors.Format, &raw.Format, &vectors.Fbin, &vectors.Fvecs, &gguf.Format,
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

// List is Names for a message.
func List() string { return strings.Join(Names(), ", ") }

// ByName returns the format that has a name, or nil.
func ByName(name string) *format.Format {
	return find(func(f *format.Format) bool { return f.Name == name })
}

// ByExtension returns the format that a path's extension stands for, or nil.
func ByExtension(path string) *format.Format {
	extension := extensionOf(path)
	return find(func(f *format.Format) bool { return slices.Contains(f.Extensions, extension) })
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

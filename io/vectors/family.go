// Package vectors reads and writes the matrices of nearest-neighbour benchmarks: the fbin and fvecs families.
package vectors

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

// family is a group of formats with the same layout. The file's extension selects the element type.
type family struct {
	name    string
	members []member // the first is the default
}

type member struct {
	extension string
	*tensor.Type
}

// readType returns the element type of a file. If the extension does not say, as on a pipe, it is the type that the
// user gave, provided the family has it, and otherwise the family's default.
func (f family) readType(path string, given tensor.Type) tensor.Type {
	if m, found := f.byExtension(strings.ToLower(filepath.Ext(path))); found {
		return *m.Type
	}
	if _, found := f.byType(given); found {
		return given
	}
	return *f.members[0].Type
}

func (f family) byExtension(extension string) (member, bool) {
	for _, m := range f.members {
		if m.extension == extension {
			return m, true
		}
	}
	return member{}, false
}

func (f family) byType(t tensor.Type) (member, bool) {
	for _, m := range f.members {
		if *m.Type == t {
			return m, true
		}
	}
	return member{}, false
}

// matrix gives the tensor to write, if the family and the extension can hold it.
func (f family) matrix(file *format.File, options format.WriteOptions) (*format.Tensor, error) {
	if err := options.Uncompressed(f.name); err != nil {
		return nil, err
	}
	t, err := file.OnlyTensor(f.name)
	if err != nil {
		return nil, err
	}
	if len(t.Shape) != 2 {
		return nil, fmt.Errorf("%s holds rows of vectors, not shape %v; reshape to two axes", f.name, t.Shape)
	}
	named, isNamed := f.byExtension(options.Extension)
	fitting, fits := f.byType(t.Type)
	switch {
	case isNamed && fits && named != fitting:
		return nil, fmt.Errorf("%s holds %v, not %v; add cast: %[2]v, or name the output %[4]s",
			named.extension, named.Type, t.Type, fitting.extension)
	case isNamed && !fits:
		return nil, fmt.Errorf("%s holds %v, not %v; add cast: %[2]v", named.extension, named.Type, t.Type)
	case !fits:
		return nil, fmt.Errorf("%s cannot hold %v; add cast: %v", f.name, t.Type, f.members[0].Type)
	}
	return t, nil
}

package hf

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"io"
	"maps"
	"slices"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/store"
)

// Files are open files, by their paths below a model's folder.
type Files map[string]store.OpenInput

// Names lists the files in order.
func (f Files) Names() []string { return slices.Sorted(maps.Keys(f)) }

// Equal reports whether two sets of files have the same names and the same bytes.
func (f Files) Equal(other Files) (bool, error) {
	sameSize := func(a, b store.OpenInput) bool { return a.Entry().Size == b.Entry().Size }
	if !maps.EqualFunc(f, other, sameSize) {
		return false, nil
	}
	mine, err := f.digest()
	if err != nil {
		return false, err
	}
	others, err := other.digest()
	return bytes.Equal(mine, others), err
}

func (f Files) digest() ([]byte, error) {
	hash := sha256.New()
	for _, name := range f.Names() {
		if _, err := io.Copy(hash, f.reader(name)); err != nil {
			return nil, errs.InFile(f[name].Name(), err)
		}
	}
	return hash.Sum(nil), nil
}

// reader reads a file in pieces that are large enough for an object store. A file that is not there is empty.
func (f Files) reader(name string) io.Reader {
	file := f[name]
	if file == nil {
		return bytes.NewReader(nil)
	}
	return bufio.NewReaderSize(io.NewSectionReader(file, 0, file.Entry().Size), 256<<10)
}

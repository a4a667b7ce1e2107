// Package sidecar keeps the quantization parameters of a SingleTensor format's codes in a file beside them.
//
// Two files cannot be replaced at once. So while codes and their sidecar are replaced, the old and
// the new parameters wait in hidden, numbered spares, and a marker takes the sidecar's place.
// The marker holds no scales that another program could mistake for the right ones.
// Whoever finds it after a kill picks the spare whose fingerprint the codes have.
package sidecar

import (
	"context"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/store"
)

const extension = ".quant.npz"

// Name is the path of some codes in two pieces. Their sidecar is Base plus ".quant.npz", and records Extension.
// The usual Name of w.npy gives w.quant.npz. Where w.bin has taken that, the long Name gives w.npy.quant.npz.
type Name struct{ Base, Extension string }

// Usual is the Name that codes have unless another file has taken it.
func Usual(codesPath string) Name {
	extension := filepath.Ext(codesPath)
	return Name{strings.TrimSuffix(codesPath, extension), extension}
}

// Long is the Name for codes whose usual one another file has taken.
func Long(codesPath string) Name { return Name{Base: codesPath} }

// Path is that of the sidecar.
func (n Name) Path() string { return n.Base + extension }

func (n Name) codes() string { return n.Base + n.Extension }

// spare gives .w.0.spare.quant.npz for the usual Name of w.npy.
func (n Name) spare(number int) string {
	folder, name := filepath.Split(n.Base)
	return folder + "." + name + "." + strconv.Itoa(number) + ".spare" + extension
}

// Path names the usual sidecar of a file or object.
func Path(codesPath string) string { return Usual(codesPath).Path() }

// IsSidecar reports whether path is named as sidecars are.
func IsSidecar(path string) bool { return strings.HasSuffix(path, extension) }

// current gives the long Name if the codes have a sidecar under it, and else the usual one.
// It looks there even if nothing has the usual name, since the file that had it may be gone.
func current(ctx context.Context, st store.Store, codesPath string) (Name, error) {
	const longestFileName = 255
	name := Long(codesPath)
	if name == Usual(codesPath) || len(filepath.Base(name.Path())) > longestFileName {
		return Usual(codesPath), nil
	}
	if there, err := exists(ctx, st, name.Path()); !there {
		return Usual(codesPath), err
	}
	f, err := peek(ctx, st, name.Path())
	defer f.close()
	if f == nil {
		return Usual(codesPath), err
	}
	if !f.namesOther(name) {
		return name, nil
	}
	// It may be a usual sidecar that the user has copied to the long name, or the usual one of w.npy.npy.
	owner, err := f.otherOwner(ctx, st, name)
	if err != nil || owner != "" {
		return Usual(codesPath), err
	}
	if there, err := exists(ctx, st, Path(codesPath)); there || err != nil {
		return Usual(codesPath), err
	}
	return name, nil
}

// Choose gives the Name under which to write the parameters of codes. Where neither Name is in use,
// preferLong leaves the usual one to another file. It refuses with a ForeignError.
func Choose(ctx context.Context, st store.Store, codesPath string, preferLong bool) (Name, error) {
	name, err := current(ctx, st, codesPath)
	if err != nil {
		return name, err
	}
	f, err := peek(ctx, st, name.Path())
	defer f.close()
	switch {
	case err != nil:
		return name, err
	case f != nil && f.unreadable != nil:
		return name, &ForeignError{name.Path()}
	case f != nil:
		var owner string
		owner, err = f.otherOwner(ctx, st, name)
		preferLong = owner != ""
	}
	if preferLong {
		name = Long(codesPath)
	}
	return name, err
}

// ForeignError says that the name of a sidecar is taken by a file that tproc does not know as one.
type ForeignError struct{ Path string }

func (e *ForeignError) Error() string {
	return "the scales would replace " + e.Path + ", which is not a sidecar that tproc wrote; move it away, or give the output another name"
}

// IsRecorded reports whether tproc wrote the file at path as a sidecar. Others of such a name are somebody's data.
func IsRecorded(ctx context.Context, st store.Store, path string) (bool, error) {
	f, err := peek(ctx, st, path)
	defer f.close()
	return f != nil && f.unreadable == nil, err
}

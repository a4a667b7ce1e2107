// Package sidecar stores the quantization parameters of a tensor whose format has no room for them, such as npy. The
// file w.npy holds the codes (the quantized values), and the sidecar w.quant.npz holds the scales and zero points. The
// sidecar also records the CRC-32 of the codes, called their fingerprint.
//
// Two files cannot be replaced in one atomic step, and new codes must never be read with old scales. So a commit first
// saves the old and the new parameters in hidden, numbered files, called spares, and replaces the sidecar with a
// marker. The marker holds no scales, so no other program can use the wrong ones. Then the codes are replaced, and the
// new spare becomes the sidecar. If the run is killed in between, a reader finds the marker, and picks the spare whose
// fingerprint matches the codes.
package sidecar

import (
	"context"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tproc/tproc/internal/store"
)

const extension = ".quant.npz"

// Name is the path of a file of codes, split in two. Its sidecar is Base plus ".quant.npz", and records Extension.
//
// A file has two possible Names. For w.npy, the usual Name gives the sidecar w.quant.npz. If that already belongs to
// another file, such as w.bin, the long Name gives w.npy.quant.npz.
type Name struct{ Base, Extension string }

// Usual returns the Name whose sidecar replaces the extension of codesPath.
func Usual(codesPath string) Name {
	extension := filepath.Ext(codesPath)
	return Name{strings.TrimSuffix(codesPath, extension), extension}
}

// Long returns the Name whose sidecar is appended to the whole of codesPath.
func Long(codesPath string) Name { return Name{Base: codesPath} }

// Path returns the path of the sidecar.
func (n Name) Path() string { return n.Base + extension }

func (n Name) codes() string { return n.Base + n.Extension }

// spare returns the path of a spare. Spare 0 of the usual Name of w.npy is .w.0.spare.quant.npz.
func (n Name) spare(number int) string {
	folder, name := filepath.Split(n.Base)
	return folder + "." + name + "." + strconv.Itoa(number) + ".spare" + extension
}

// Path names the usual sidecar of a file or object.
func Path(codesPath string) string { return Usual(codesPath).Path() }

// IsSidecar reports whether path is named as sidecars are.
func IsSidecar(path string) bool { return strings.HasSuffix(path, extension) }

// current returns the long Name if the codes have a sidecar under it, and otherwise the usual one. It tries the long
// Name even if the usual one is free, since the file that once had the usual one may have been removed.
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
	if !f.hasOtherExtension(name) {
		return name, nil
	}
	// The file at the long name records an extension, so it was written as a usual sidecar. Either the user has copied
	// it here, or it belongs to a file such as w.npy.npy.
	owner, err := f.otherOwner(ctx, st, name)
	if err != nil || owner != "" {
		return Usual(codesPath), err
	}
	if there, err := exists(ctx, st, Path(codesPath)); there || err != nil {
		return Usual(codesPath), err
	}
	return name, nil
}

// Choose returns the Name under which to write the sidecar of codesPath. If neither Name is in use, preferLong picks
// the long one, which leaves the usual one for another file. Choose returns a ForeignError if a file that is not a
// sidecar is in the way.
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
	return "the scales would replace " + e.Path +
		", which is not a sidecar that tproc wrote; move it away, or give the output another name"
}

// IsRecorded reports whether the file at path is a sidecar that tproc wrote. Any other file with such a name is the
// user's own data.
func IsRecorded(ctx context.Context, st store.Store, path string) (bool, error) {
	f, err := peek(ctx, st, path)
	defer f.close()
	return f != nil && f.unreadable == nil, err
}

// Package sidecar keeps the quantization parameters of a Lone format's codes in a file beside them.
//
// Two files cannot be replaced at once. So while codes and their sidecar are replaced, the old and
// the new parameters wait in hidden, numbered spares, and a marker takes the sidecar's place.
// The marker holds no scales that another program could mistake for the right ones.
// Whoever finds it after a kill picks the spare whose fingerprint the codes have.
package sidecar

import (
	"path/filepath"
	"strconv"
	"strings"
)

const extension = ".quant.npz"

// Path names the sidecar of a file or object: that of w.npy is w.quant.npz.
func Path(codesPath string) string { return stem(codesPath) + extension }

// IsSidecar reports whether path is named as sidecars are.
func IsSidecar(path string) bool { return strings.HasSuffix(path, extension) }

func stem(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

// sparePath gives .w.0.spare.quant.npz for w.npy.
func sparePath(codesPath string, number int) string {
	folder, name := filepath.Split(stem(codesPath))
	return folder + "." + name + "." + strconv.Itoa(number) + ".spare" + extension
}

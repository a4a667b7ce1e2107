package formats

import (
	"bytes"
	"errors"
	"slices"
	"unicode"

	"github.com/tproc/tproc/io/csv"
)

// refuseForeign names a well-known format that tproc does not read, and the way on. Bare elements can
// start like anything, so a file that may be raw is refused only if its extension agrees.
func refuseForeign(head []byte, extension string, mayBeRaw bool) error {
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	textExtensions := []string{".csv", ".tsv"}
	for _, foreign := range []struct {
		looksSo    bool
		extensions []string
		advice     string
	}{
		{starts("\x89HDF\r\n\x1a\n"), []string{".h5", ".hdf5", ".hdf"},
			"it is HDF5, which tproc does not read; save a dataset as npy with numpy.save(OUT, h5py.File(IN)[NAME])"},
		{starts("\x1f\x8b\x08"), []string{".gz"},
			"it is compressed with gzip; unpack it on the way in, as in zcat IN | tproc convert - -o OUT"},
		{starts("\x28\xb5\x2f\xfd"), []string{".zst", ".zstd"},
			"it is compressed with zstd; unpack it on the way in, as in zstdcat IN | tproc convert - -o OUT"},
		{len(head) > 0 && slices.Contains(textExtensions, extension) || isDelimited(head), textExtensions,
			"it is CSV text, which tproc does not read; " + csv.Format.NoRead},
	} {
		if foreign.looksSo && (!mayBeRaw || slices.Contains(foreign.extensions, extension)) {
			return errors.New(foreign.advice)
		}
	}
	return nil
}

// isDelimited reports whether head is text whose first line has commas and is not JSON or markup.
func isDelimited(head []byte) bool {
	line, _, _ := bytes.Cut(head, []byte("\n"))
	isBinary := bytes.ContainsFunc(head, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) && !unicode.IsSpace(r) })
	return !isBinary && bytes.Contains(line, []byte(",")) && !bytes.ContainsAny(line, "{[<")
}

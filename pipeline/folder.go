package pipeline

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/raw"
)

// dataExtensions are those of files that hold arrays or tables in a form that tproc does not read, or not without a dtype.
var dataExtensions = []string{
	".bin", ".raw", ".dat",
	".gz", ".tgz", ".zst", ".zstd", ".bz2", ".xz", ".lz4", ".zip", ".tar", ".7z",
	".h5", ".hdf5", ".hdf", ".nc", ".mat", ".fits", ".nii", ".tif", ".tiff", ".zarr",
	".parquet", ".pq", ".orc", ".avro", ".lance", ".tfrecord", ".tfrecords", ".csv", ".tsv", ".jsonl",
	".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib", ".onnx", ".msgpack",
}

// expandFolder lists the tensor files below a folder. It refuses one that holds other data, since a result
// that lacks a part of a dataset looks like a whole one.
func (r *run) expandFolder(ctx context.Context, folder string) ([]match, error) {
	all, err := r.glob(ctx, folder, joinPath(store.EscapePattern(folder), "**/*"))
	if err != nil {
		return nil, err
	}
	matches, all, err := r.findDatasets(ctx, all)
	if err != nil {
		return nil, err
	}
	var others []string
	var unreadable []match
	for _, m := range all {
		switch {
		case r.belongsInFolder(m.path) || r.inputFormat == nil && r.isDescribedRaw(ctx, m.path):
			matches = append(matches, m)
		case r.holdsData(m.below):
			unreadable = append(unreadable, m)
		default:
			others = append(others, m.below)
		}
	}
	if len(matches) == 0 {
		return nil, &Error{File: folder, Err: errors.New("the folder holds no file with the extension of a tensor format; name the files with a glob")}
	}
	readable := extensionsOf(matches)
	for _, m := range unreadable {
		m.refusal = unreadableData(folder, m.path, readable, matches[0].dataset) // the tables of datasets come first
		if !r.KeepGoing {
			return nil, &Error{File: m.path, Err: m.refusal}
		}
		matches = append(matches, m)
	}
	if others != nil {
		r.notice(fmt.Sprintf("these files in %s are not read: %s", folder, someOf(others)))
	}
	slices.SortStableFunc(matches, func(a, b match) int { return store.NaturalCompare(a.sortKey(), b.sortKey()) })
	return matches, nil
}

// sortKey keeps the tables of a saved dataset together and in its own order.
func (m match) sortKey() string {
	if m.dataset != nil {
		return m.dataset.folder
	}
	return m.path
}

// belongsInFolder picks the tensor files among those of a folder.
func (r *run) belongsInFolder(path string) bool {
	f := formatByExtension(path)
	if r.inputFormat == nil {
		return f != nil && (f != &raw.Format || !r.Input.Type.IsZero())
	}
	return f == r.inputFormat || f != nil && strings.HasPrefix(r.inputFormat.Name, f.Name)
}

// holdsData reports whether a file that tproc would not read looks like a part of the input all the same:
// x.h5, x.npy.gz or x.npy.part, or a file in x.zarr. A given format leaves out the files of other formats.
func (r *run) holdsData(path string) bool {
	extension := extensionOf(path)
	isAbout := slices.Contains([]string{".json", ".yaml", ".yml", ".txt", ".md", ".md5", ".sha256", ".crc", ".lock", ".dvc"}, extension)
	if !isAbout && r.belongsInFolder(path[:len(path)-len(filepath.Ext(path))]) {
		return true
	}
	return r.inputFormat == nil && (slices.Contains(dataExtensions, extension) || strings.Contains(filepath.ToSlash(path), ".zarr/"))
}

// extensionsOf lists the extensions of some files, without their dots.
func extensionsOf(matches []match) (extensions []string) {
	for _, m := range matches {
		if extension := strings.TrimPrefix(filepath.Ext(m.path), "."); !slices.Contains(extensions, extension) {
			extensions = append(extensions, extension)
		}
	}
	return extensions
}

// unreadableData refuses a file of a folder, and gives the glob for the extensions of those that can be read.
// A glob would take the tables of a saved dataset one by one, so beside one it gives that folder instead.
func unreadableData(folder, path string, readable []string, saved *savedDataset) error {
	const refusal = "it looks like data, which tproc cannot read as it is; to leave such files out, "
	if saved != nil {
		return fmt.Errorf(refusal+"name the others, and each saved dataset by its folder, as %s", saved.path)
	}
	if slices.Contains(readable, strings.TrimPrefix(filepath.Ext(path), ".")) {
		return errors.New("it is a raw file without a sidecar to say what it holds; move it out of the folder, or name the other files")
	}
	ending := readable[0]
	if len(readable) > 1 {
		ending = "{" + strings.Join(readable, ",") + "}"
	}
	pattern := joinPath(store.EscapePattern(folder), "**/*."+ending)
	return fmt.Errorf(refusal+"give the input as '%s'", strings.ReplaceAll(pattern, "'", `'\''`))
}

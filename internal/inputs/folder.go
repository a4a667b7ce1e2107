package inputs

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/formats"
)

// dataExtensions are those of files that hold arrays or tables in a form that tproc does not read, or not without a dtype.
var dataExtensions = []string{
	".bin", ".raw", ".dat",
	".gz", ".tgz", ".zst", ".zstd", ".bz2", ".xz", ".lz4", ".zip", ".tar", ".7z",
	".h5", ".hdf5", ".hdf", ".nc", ".mat", ".fits", ".nii", ".tif", ".tiff",
	".orc", ".avro", ".lance", ".tfrecord", ".tfrecords", ".csv", ".tsv", ".jsonl",
	".distcp", ".pkl", ".pickle", ".joblib", ".onnx", ".msgpack",
}

// describingExtensions are those of files that describe the one that they are named after, as x.npy.md5 does.
var describingExtensions = []string{".json", ".yaml", ".yml", ".txt", ".md", ".md5", ".sha256", ".crc", ".lock", ".dvc"}

// findSet returns the matches of the set that a folder is, or nil.
func (f *Finder) findSet(ctx context.Context, folder string) ([]Match, error) {
	for _, set := range f.sets {
		if set.FindFolder == nil {
			continue
		}
		found, err := set.FindFolder(ctx, f, folder)
		if err != nil || found != nil {
			return found, err
		}
	}
	return nil, nil
}

// expandFolder returns the tree or the set that a folder is, or else the tensor files and trees below it.
func (f *Finder) expandFolder(ctx context.Context, folder string) ([]Match, error) {
	tree, err := f.treeAt(ctx, folder)
	if err != nil {
		return nil, err
	}
	if tree != nil {
		return []Match{*tree}, nil
	}
	if found, err := f.findSet(ctx, folder); err != nil || found != nil {
		return found, err
	}
	files, err := f.glob(ctx, folder, storage.Join(store.EscapePattern(folder), "**/*"))
	if err != nil {
		return nil, err
	}
	if err := checkNoTableLog(folder, files); err != nil {
		return nil, err
	}
	if f.Input.Join == job.Mean {
		if err := f.checkNoModelsBelow(ctx, folder, files); err != nil {
			return nil, err
		}
	}
	var tables []Match
	for _, set := range f.sets {
		if set.FindTables == nil {
			continue
		}
		found, rest, err := set.FindTables(ctx, f, files)
		if err != nil {
			return nil, err
		}
		tables = append(tables, found...)
		files = rest
	}
	return f.pickTensorFiles(ctx, folder, tables, files)
}

// pickTensorFiles adds the tensor files of a folder to the tables of its sets. It refuses a folder that also
// holds other data, since a result that lacks some of a dataset looks like a whole one.
func (f *Finder) pickTensorFiles(ctx context.Context, folder string, matches, files []Match) ([]Match, error) {
	var ignored []string
	var unreadable []Match
	hasShards := slices.ContainsFunc(files, isSharded)
	for _, m := range files {
		switch {
		case m.Tree != nil && (f.Format == nil || f.Format.IsTree()):
			matches = append(matches, m)
		case m.Tree != nil:
			ignored = append(ignored, m.Below)
		case f.IsTensorFile(m.Path) || f.Format == nil && f.isDescribedRaw(ctx, m.Path):
			matches = append(matches, m)
		case f.looksLikeData(m.Below) || hasShards && isBarePart(m.Path):
			unreadable = append(unreadable, m)
		default:
			ignored = append(ignored, m.Below)
		}
	}
	if len(matches) == 0 {
		return nil, &errs.Error{File: folder, Err: errors.New("the folder holds no file with the extension of a tensor format; name the files with a glob")}
	}
	if err := checkHidden(folder, matches); err != nil {
		return nil, err
	}
	readable := extensionsOf(matches)
	for _, m := range unreadable {
		m.Refusal = unreadableData(folder, m.Path, readable, matches[0].Set)
		if !f.KeepGoing {
			return nil, &errs.Error{File: m.Path, Err: m.Refusal}
		}
		matches = append(matches, m)
	}
	if ignored != nil {
		f.Report.Notice(fmt.Sprintf("these files in %s are not read: %s", folder, errs.SomeOf(ignored)))
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return store.NaturalCompare(a.sortKey(), b.sortKey()) })
	return matches, nil
}

// sortKey keeps the tables of a set together, and in the set's own order.
func (m Match) sortKey() string {
	if tables := m.tables(); tables != nil {
		return tables.Folder()
	}
	return m.Path
}

// IsTensorFile reports whether a file in a folder is read, going by its extension and the job's format.
func (f *Finder) IsTensorFile(path string) bool {
	named := formats.ByExtension(path)
	switch {
	case named == nil:
		return false
	case f.Format == nil:
		return !named.Headerless || !f.Input.Type.IsZero()
	}
	// The variants of a format, such as arrow-stream, use its extensions too.
	return strings.HasPrefix(f.Format.Name, named.Name)
}

// looksLikeData reports whether a file that tproc would not read seems to belong to the input all the same, as
// x.h5, x.npy.gz and x.npy.part do. If the job names a format, those of other formats do not.
func (f *Finder) looksLikeData(path string) bool {
	extension := storage.Extension(path)
	if !slices.Contains(describingExtensions, extension) && f.IsTensorFile(strings.TrimSuffix(path, filepath.Ext(path))) {
		return true
	}
	return f.Format == nil && slices.Contains(dataExtensions, extension)
}

// extensionsOf lists the extensions of some files, without their dots.
func extensionsOf(matches []Match) (extensions []string) {
	for _, m := range matches {
		extension := strings.TrimPrefix(filepath.Ext(m.Path), ".")
		if !slices.Contains(extensions, extension) {
			extensions = append(extensions, extension)
		}
	}
	return extensions
}

// unreadableData refuses a file of a folder, and suggests a glob for the readable extensions.
// A glob would take the tables of a set one by one, so if the folder has a set, it suggests that instead.
func unreadableData(folder, path string, readable []string, set FoundSet) error {
	const refusal = "it looks like data, which tproc cannot read as it is; to leave such files out, "
	if set != nil {
		return fmt.Errorf(refusal+"name the others, and each saved dataset by its folder, as %s", set.Origin().Path)
	}
	if slices.Contains(readable, strings.TrimPrefix(filepath.Ext(path), ".")) {
		return errors.New("it is a raw file without a sidecar to say what it holds; move it out of the folder, or name the other files")
	}
	ending := readable[0]
	if len(readable) > 1 {
		ending = "{" + strings.Join(readable, ",") + "}"
	}
	pattern := storage.Join(store.EscapePattern(folder), "**/*."+ending)
	return fmt.Errorf(refusal+"give the input as %s", quoted(pattern))
}

// quoted spells a glob as it is typed in a shell.
func quoted(pattern string) string { return "'" + strings.ReplaceAll(pattern, "'", `'\''`) + "'" }

package inputs

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/formats"
)

// Spark, Hive and their like keep a table as a folder, which says more than its files do. This file refuses to lose that.

// unlistedFolders are the subfolders that show that some files of a folder may not be part of its table.
var unlistedFolders = map[string]string{
	"_delta_log": "it is a Delta Lake table, whose log says which of its files and rows still count",
	"_temporary": "it has a folder _temporary, so the job that writes it is still running or has failed",
}

// checkNoTableLog refuses a folder whose files may hold rows that were deleted, or hold some twice.
func checkNoTableLog(folder string, files []Match) error {
	for _, m := range files {
		for _, name := range foldersOf(m.Below) {
			if why, found := unlistedFolders[name]; found {
				return &errs.Error{File: folder, Err: fmt.Errorf("%s; to read its files as they are, name them with a glob", why)}
			}
		}
	}
	return nil
}

func foldersOf(path string) []string {
	names := strings.Split(filepath.ToSlash(path), "/")
	return names[:len(names)-1]
}

// partitionsOf gives the values that folders such as year=2024 give to all the rows of a file.
func partitionsOf(path string) map[string]string {
	values := map[string]string{}
	for _, name := range foldersOf(path) {
		if key, value, found := strings.Cut(name, "="); found {
			values[key] = value
		}
	}
	return values
}

// LostPartitions gives the values that a table has only in the names of its folders, and that the path of its output lacks.
func LostPartitions(file File, output string) map[string]string {
	values := partitionsOf(file.Path)
	for _, column := range file.Table.Sources[0].Columns() {
		delete(values, column.Field.Name)
	}
	kept := partitionsOf(output)
	maps.DeleteFunc(values, func(key, value string) bool { return kept[key] == value })
	return values
}

// DifferingKeys lists in order the keys for which two maps have different values, or only one has any.
func DifferingKeys(a, b map[string]string) (keys []string) {
	for key := range a {
		if a[key] != b[key] {
			keys = append(keys, key)
		}
	}
	for key := range b {
		if _, shared := a[key]; !shared {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// VaryingPartitions lists the columns that some tables have only in the names of their folders, and not with one value.
func VaryingPartitions(files []File) (keys []string) {
	var first map[string]string
	for _, file := range files {
		if file.Table == nil {
			continue
		}
		values := LostPartitions(file, "")
		if first == nil {
			first = values
		}
		keys = append(keys, DifferingKeys(first, values)...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// LostPartitionError refuses to lose such a column.
func LostPartitionError(input, key string) error {
	return errs.InvalidIn(input, fmt.Errorf("the column %q is only in the names of its folders, and the output would lose it; "+
		"convert the whole folder to a folder without join, or give tensors: '*' to do without that column", key))
}

// checkPartitions refuses to join tables into one if only their folders tell their rows apart.
func (o *Opener) checkPartitions(d *Dataset, files []File) error {
	if !o.TakesAll() || !o.writesTables(files[0].Format) {
		return nil
	}
	if keys := VaryingPartitions(files); len(keys) > 0 {
		return LostPartitionError(d.Name(), keys[0])
	}
	return nil
}

// checkHidden refuses a folder with a table that some programs read with the others, and some leave out.
func checkHidden(folder string, matches []Match) error {
	isHidden := func(name string) bool { return strings.HasPrefix(name, "_") && !strings.Contains(name, "=") }
	for _, m := range matches {
		if isSharded(m) && slices.ContainsFunc(strings.Split(filepath.ToSlash(m.Below), "/"), isHidden) {
			return &errs.Error{File: m.Path, Err: fmt.Errorf("pyarrow and Spark leave out a file or folder whose name starts with _, "+
				"and other programs do not; name the files of %s that you want with a glob", folder)}
		}
	}
	return nil
}

// isBarePart reports a name such as 000000_0 or part-00000, as Hive and Trino give to the files of a table.
func isBarePart(path string) bool {
	name := strings.TrimPrefix(storage.Name(path), "part-")
	return filepath.Ext(path) == "" && name != "" && '0' <= name[0] && name[0] <= '9'
}

func isSharded(m Match) bool {
	f := formats.ByExtension(m.Path)
	return f != nil && f.Sharded
}

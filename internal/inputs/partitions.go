package inputs

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/storage"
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

// checkPartitions refuses to join tables into one if only their folders tell their rows apart.
func (o *Opener) checkPartitions(files []File) error {
	first := files[0]
	if first.Table == nil || !o.TakesAll() || !o.writesTables(first.Format) {
		return nil
	}
	values := partitionsOf(first.Path)
	for _, column := range first.Table.Sources[0].Columns() {
		delete(values, column.Field.Name)
	}
	for _, file := range files[1:] {
		others := partitionsOf(file.Path)
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if others[key] != values[key] {
				return errs.InvalidIn(storage.Display(file.Path), fmt.Errorf(
					"the column %q is only in the names of its folders, and a join would lose it; "+
						"write to a folder without join, or list the columns to keep under tensors", key))
			}
		}
	}
	return nil
}

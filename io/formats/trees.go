package formats

import (
	"context"
	"slices"

	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/internal/store"
	"github.com/tproc/tproc/io/format"
)

// This file tells which folders are trees: those that count as one file, as a Zarr store does.

// TreeSigns tells a tree of any format from a plain folder.
func TreeSigns() (all store.TreeSigns) {
	for _, f := range trees() {
		all.Extensions = append(all.Extensions, f.Extensions...)
		all.Markers = append(all.Markers, f.Markers...)
	}
	return all
}

// TreeAt gives the format of the tree that a folder is, or nil.
func TreeAt(ctx context.Context, stores *storage.Stores, folder string) (*format.Format, error) {
	for _, f := range trees() {
		signs := store.TreeSigns{Extensions: f.Extensions, Markers: f.Markers}
		isTree, err := signs.Show(ctx, stores.Of(folder), storage.WithoutSlash(folder))
		if err != nil {
			return nil, err
		}
		if isTree {
			return f, nil
		}
	}
	return nil, nil
}

// TreeNamed is TreeAt that goes by the folder's extension alone.
func TreeNamed(folder string) *format.Format {
	return withExtension(storage.WithoutSlash(folder), (*format.Format).IsTree)
}

// trees returns the formats of trees, but only the first of those that have the same markers.
func trees() (distinct []*format.Format) {
	for _, f := range table {
		isKnown := slices.ContainsFunc(distinct, func(known *format.Format) bool { return slices.Equal(known.Markers, f.Markers) })
		if f.IsTree() && !isKnown {
			distinct = append(distinct, f)
		}
	}
	return distinct
}

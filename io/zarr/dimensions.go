package zarr

import (
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
)

// This file reads xarray's conventions: which axes are one dimension, and which arrays only label others.

const coordinatesAttribute = "coordinates"

// referenceAttributes list, with spaces between them, arrays of the same group that describe an array.
var referenceAttributes = []string{coordinatesAttribute, "bounds", "climatology", "grid_mapping"}

// axes describes those of each array. Two are one dimension if they have the same name and extent, and their arrays are in
// one group, or in a group and below it.
func (h *hierarchy) axes() map[*array][]format.Axis {
	type scoped struct {
		group, name string
		extent      int64
	}
	dimensions := map[scoped]*format.Dimension{}
	all := map[*array][]format.Axis{}
	byDepth := slices.Clone(h.arrays)
	slices.SortStableFunc(byDepth, func(a, b foundArray) int { return strings.Count(a.path, "/") - strings.Count(b.path, "/") })
	for _, a := range byDepth {
		if a.array == nil {
			continue
		}
		axes := make([]format.Axis, len(a.shape))
		for axis, extent := range a.shape {
			axes[axis].Chunk = a.chunk[axis]
			if a.index != nil {
				axes[axis].Shard = a.file[axis]
			}
			if a.dimensions == nil || a.dimensions[axis] == "" {
				continue
			}
			key := scoped{name: a.dimensions[axis], extent: extent}
			for _, key.group = range ancestorsOf(a.path) {
				if dimensions[key] != nil {
					break
				}
			}
			if dimensions[key] == nil {
				dimensions[key] = &format.Dimension{Name: key.name}
			}
			axes[axis].Dimension = dimensions[key]
		}
		all[a.array] = axes
	}
	return all
}

// referencesOf gives the paths of the arrays that some attributes of a group, or of an array in it, refer to.
func referencesOf(attributes pyjson.Object, group string) (paths []string) {
	for _, key := range referenceAttributes {
		for name := range strings.FieldsSeq(pyjson.Get[string](attributes, key)) {
			paths = append(paths, folderOf(group)+strings.TrimSuffix(name, ":"))
		}
	}
	return paths
}

// labelsOf gives the paths at which an array's coordinates would be.
func (a *array) labelsOf() []string {
	paths := referencesOf(a.attributes, parentOf(a.path))
	for _, name := range a.dimensions {
		for _, group := range ancestorsOf(a.path) {
			paths = append(paths, folderOf(group)+name)
		}
	}
	return paths
}

// isIndex reports whether an array is named after its only dimension.
func (a *array) isIndex() bool {
	return a.path != "" && slices.Equal(a.dimensions, []string{baseOf(a.path)})
}

// linkBounds sets boundsOf.
func (h *hierarchy) linkBounds() {
	owners := map[string]*array{}
	for _, a := range h.arrays {
		for _, key := range []string{"bounds", "climatology"} {
			if a.array != nil && a.attributes.Find(key) >= 0 {
				owners[folderOf(parentOf(a.path))+pyjson.Get[string](a.attributes, key)] = a.array
			}
		}
	}
	for _, a := range h.arrays {
		if a.array != nil {
			a.boundsOf = owners[a.path]
		}
	}
}

// coordinates gives the paths of the arrays that are named after their only dimension, or that an attribute refers to.
func (h *hierarchy) coordinates() map[string]bool {
	found := map[string]bool{}
	add := func(paths []string) {
		for _, path := range paths {
			found[path] = true
		}
	}
	for _, g := range h.groups {
		add(referencesOf(g.attributes, g.path))
	}
	for _, a := range h.arrays {
		if a.array == nil || a.path == "" {
			continue
		}
		add(referencesOf(a.attributes, parentOf(a.path)))
		if a.isIndex() {
			found[a.path] = true
		}
	}
	return found
}

// coordinatesOf gives the paths of the coordinates of some arrays, and of theirs in turn. An array that cannot be read
// counts if it has the name of a dimension.
func (h *hierarchy) coordinatesOf(taken, coordinates map[string]bool) map[string]bool {
	byPath := map[string]foundArray{}
	var waiting []string
	for _, a := range h.arrays {
		byPath[a.path] = a
		if taken[a.path] && a.array != nil {
			waiting = append(waiting, a.labelsOf()...)
		}
	}
	found := map[string]bool{}
	for ; len(waiting) > 0; waiting = waiting[1:] {
		a, exists := byPath[waiting[0]]
		if !exists || found[a.path] || a.array != nil && !coordinates[a.path] {
			continue
		}
		found[a.path] = true
		if a.array != nil {
			waiting = append(waiting, a.labelsOf()...)
		}
	}
	return found
}

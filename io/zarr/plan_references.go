package zarr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
)

// This file keeps true what an output's metadata says about other arrays.

// oldGroup gives the path of the group that held the array in the input.
func (o *output) oldGroup() string {
	if o.origin == nil {
		return ""
	}
	return parentOf(o.origin.path)
}

// checkCoordinatesInReach refuses names that would part an array from a coordinate. xarray looks for one in the array's
// group, and for an index also in the groups above.
func (p *planner) checkCoordinatesInReach() error {
	coordinates := map[string]*output{} // by their paths in the input
	for _, o := range p.outputs {
		if o.origin != nil && o.tensor.Coordinate {
			coordinates[o.origin.path] = o
		}
	}
	for _, o := range p.outputs {
		if o.origin == nil {
			continue
		}
		for _, path := range o.origin.labelsOf() {
			c := coordinates[path]
			if c == nil || parentOf(c.path) == parentOf(o.path) || c.origin.isIndex() && slices.Contains(ancestorsOf(o.path), parentOf(c.path)) {
				continue
			}
			if c.origin.isIndex() || c.oldGroup() == o.oldGroup() {
				return fmt.Errorf("%q would be in another group than its coordinate %q; "+
					"rename that too, by giving its exact name in only, or leave it out with exclude", o.path, c.path)
			}
		}
	}
	return nil
}

// movedGroups gives the old path of each new group that has all the arrays of one old group, and no others.
func (p *planner) movedGroups() map[string]string {
	from, to := map[string]string{}, map[string]string{}
	isMixed := map[string]bool{}
	for _, o := range p.outputs {
		if o.origin == nil {
			continue
		}
		old, group := o.oldGroup(), parentOf(o.path)
		if other, seen := from[group]; seen && other != old {
			isMixed[group] = true
		}
		if other, seen := to[old]; seen && other != group {
			isMixed[group], isMixed[other] = true, true
		}
		from[group], to[old] = old, group
	}
	for _, g := range p.origin.groups {
		delete(from, g.path)
	}
	for group := range isMixed {
		delete(from, group)
	}
	return from
}

// newPaths gives the path that each array of the input has in the output, or "" if it is left out.
func (p *planner) newPaths() map[string]string {
	paths := map[string]string{}
	for _, a := range p.origin.arrays {
		paths[a.path] = ""
	}
	for _, o := range p.outputs {
		if o.origin != nil {
			paths[o.origin.path] = o.path
		}
	}
	return paths
}

// referToScalars keeps a coordinate one that has lost its dimension. The arrays beside it that had the dimension name it,
// or else its group does.
func (p *planner) referToScalars(groups []group) {
	isNamed := map[*output]bool{}
	scalars := map[string]*output{} // by their paths in the input
	for _, o := range p.outputs {
		if len(o.shape) == 0 && o.origin != nil && o.origin.isIndex() {
			scalars[o.origin.path] = o
		}
	}
	for _, o := range p.outputs {
		if o.origin == nil || o.tensor.Coordinate || o.origin.isIndex() {
			continue
		}
		for _, name := range o.origin.dimensions {
			if scalar := scalars[folderOf(o.oldGroup())+name]; scalar != nil && parentOf(scalar.path) == parentOf(o.path) {
				o.attributes = withCoordinate(o.attributes, baseOf(scalar.path))
				isNamed[scalar] = true
			}
		}
	}
	for _, o := range p.outputs {
		if o.origin == nil || scalars[o.origin.path] != o || isNamed[o] {
			continue
		}
		at, found := slices.BinarySearchFunc(groups, parentOf(o.path), func(g group, path string) int { return strings.Compare(g.path, path) })
		if found {
			groups[at].attributes = withCoordinate(groups[at].attributes, baseOf(o.path))
		}
	}
}

// withCoordinate adds a name to the attribute coordinates. Without that, xarray takes a scalar for a data variable.
func withCoordinate(attributes pyjson.Object, name string) pyjson.Object {
	names := strings.Fields(pyjson.Get[string](attributes, coordinatesAttribute))
	if slices.Contains(names, name) {
		return attributes
	}
	return attributes.With(coordinatesAttribute, pyjson.Encode(strings.Join(append(names, name), " ")))
}

// withNewReferences updates the attributes that name other arrays, for a node that has moved from one group to another.
func withNewReferences(attributes pyjson.Object, from, to string, paths map[string]string) pyjson.Object {
	for _, key := range append([]string{"ancillary_variables"}, referenceAttributes...) {
		names := strings.Fields(pyjson.Get[string](attributes, key))
		var kept []string
		for _, word := range names {
			old := strings.TrimSuffix(word, ":") // as in the grid_mapping "crs: x y"
			if name, stays := newName(old, from, to, paths); stays {
				kept = append(kept, name+word[len(old):])
			}
		}
		if !slices.Equal(kept, names) {
			attributes = withText(attributes, key, strings.Join(kept, " "))
		}
	}
	for _, key := range []string{"cell_measures", "formula_terms"} {
		attributes = withText(attributes, key, withNewTerms(pyjson.Get[string](attributes, key), from, to, paths))
	}
	const methods = "cell_methods"
	return withText(attributes, methods, withNewMethods(pyjson.Get[string](attributes, methods), from, to, paths))
}

// withText changes an attribute that is text, or drops it for none.
func withText(attributes pyjson.Object, key, text string) pyjson.Object {
	switch text {
	case pyjson.Get[string](attributes, key):
		return attributes
	case "":
		return attributes.Without(key)
	}
	return attributes.With(key, pyjson.Encode(text))
}

// withNewTerms updates an attribute that is pairs of a term and an array, as in "area: cell_area".
func withNewTerms(text, from, to string, paths map[string]string) string {
	words := strings.Fields(text)
	var kept []string
	for pair := range slices.Chunk(words, 2) {
		if len(pair) < 2 || !strings.HasSuffix(pair[0], ":") {
			return text
		}
		if name, stays := newName(pair[1], from, to, paths); stays {
			kept = append(kept, pair[0], name)
		}
	}
	if slices.Equal(kept, words) {
		return text
	}
	return strings.Join(kept, " ")
}

// newName gives what a node that has moved from one group to another must call an array, or false if it cannot name it.
func newName(name, from, to string, paths map[string]string) (string, bool) {
	path, wasThere := paths[folderOf(from)+name]
	if !wasThere {
		return name, true
	}
	return baseOf(path), path != "" && parentOf(path) == to
}

// withNewMethods renames the coordinates in cell_methods, as in "time: mean". The methods were applied whatever is left out.
func withNewMethods(text, from, to string, paths map[string]string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		old, isName := strings.CutSuffix(word, ":")
		if name, stays := newName(old, from, to, paths); isName && stays {
			words[i] = name + ":"
		}
	}
	return strings.Join(words, " ")
}

// transformAttribute places the pixels on a map, for GDAL and rioxarray.
const transformAttribute = "GeoTransform"

// dropStaleTransforms drops that attribute where a stage has picked along a dimension that may be one of the map's.
func (p *planner) dropStaleTransforms() {
	isStale := map[string]bool{} // by the path of a grid mapping in the input
	for _, o := range p.outputs {
		if o.origin != nil && o.movesOnMap() {
			isStale[o.origin.path] = true
			for _, path := range referencesOf(o.origin.attributes, o.oldGroup()) {
				isStale[path] = true
			}
		}
	}
	for _, o := range p.outputs {
		if o.origin != nil && isStale[o.origin.path] && o.attributes.Find(transformAttribute) >= 0 {
			o.attributes = o.attributes.Without(transformAttribute)
			p.notices = append(p.notices, "the attribute GeoTransform is dropped, since the pixels have moved")
		}
	}
}

func (o *output) movesOnMap() bool {
	if o.origin.dimensions == nil {
		return o.tensor.Changes.Positions
	}
	return slices.ContainsFunc(o.origin.dimensions, func(name string) bool {
		isIntact := func(a format.Axis) bool { return a.Dimension != nil && a.Dimension.Name == name && !a.Picked }
		return name != "time" && name != "band" && !slices.ContainsFunc(o.tensor.Axes, isIntact)
	})
}

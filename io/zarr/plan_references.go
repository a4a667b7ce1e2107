package zarr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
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
	for _, key := range referenceAttributes {
		names := strings.Fields(pyjson.Get[string](attributes, key))
		var kept []string
		for _, word := range names {
			name := strings.TrimSuffix(word, ":") // as in the grid_mapping "crs: x y"
			switch path, wasThere := paths[folderOf(from)+name]; {
			case !wasThere:
				kept = append(kept, word)
			case path != "" && parentOf(path) == to:
				kept = append(kept, baseOf(path)+word[len(name):])
			}
		}
		switch {
		case slices.Equal(kept, names):
		case kept == nil:
			attributes = attributes.Without(key)
		default:
			attributes = attributes.With(key, pyjson.Encode(strings.Join(kept, " ")))
		}
	}
	return attributes
}

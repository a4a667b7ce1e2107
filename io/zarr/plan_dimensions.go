package zarr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/pyjson"
	"github.com/tproc/tproc/io/format"
)

// This file keeps true what an output's metadata says about axes, and about other arrays.

// nameDimensions gives the outputs their names of axes. xarray opens a group only if every axis in it has one.
func (p *planner) nameDimensions() error {
	renamed := map[*format.Dimension]string{}
	first := map[*format.Dimension]*output{}
	hasNames := false
	for _, o := range p.outputs {
		hasNames = hasNames || o.origin != nil && o.origin.dimensions != nil && !slices.Contains(o.origin.dimensions, "")
		for axis, a := range o.tensor.Axes {
			d := a.Dimension
			if d == nil {
				continue
			}
			if first[d] == nil {
				first[d] = o
			}
			if other := first[d]; other.extentOf(d) != o.shape[axis] {
				return fmt.Errorf("the dimension %q would have %d indexes in %q and %d in %q; leave one of the two out with exclude",
					d.Name, other.extentOf(d), other.path, o.shape[axis], o.path)
			}
			// A coordinate that is named after its dimension takes that along when it is renamed.
			if o.path != "" && o.origin != nil && len(o.shape) == 1 && baseOf(o.origin.path) == d.Name {
				renamed[d] = baseOf(o.path)
			}
		}
	}
	if err := p.checkRenamed(renamed); err != nil {
		return err
	}
	taken := map[string]bool{}
	for d := range first {
		taken[cmp.Or(renamed[d], d.Name)] = true
	}
	for _, o := range p.outputs {
		o.nameDimensions(renamed, taken, hasNames)
	}
	return nil
}

// checkRenamed refuses a new name that would make one dimension of two.
func (p *planner) checkRenamed(renamed map[*format.Dimension]string) error {
	type scoped struct{ group, name string }
	named := map[scoped]*format.Dimension{}
	for _, o := range p.outputs {
		for _, a := range o.tensor.Axes {
			d := a.Dimension
			if d == nil {
				continue
			}
			key := scoped{parentOf(o.path), cmp.Or(renamed[d], d.Name)}
			if other := named[key]; other != nil && other.Name != d.Name {
				return fmt.Errorf("the dimensions %q and %q would both be named %q; give the coordinate another name", other.Name, d.Name, key.name)
			}
			named[key] = d
		}
	}
	return nil
}

func (o *output) extentOf(d *format.Dimension) int64 {
	return o.shape[slices.IndexFunc(o.tensor.Axes, func(a format.Axis) bool { return a.Dimension == d })]
}

// nameDimensions makes up a name for an axis that has none, if some others have one or all must.
func (o *output) nameDimensions(renamed map[*format.Dimension]string, taken map[string]bool, all bool) {
	if !all && !slices.ContainsFunc(o.tensor.Axes, func(a format.Axis) bool { return a.Dimension != nil }) {
		return
	}
	o.dimensions = make([]string, len(o.shape))
	for axis := range o.dimensions {
		name := strings.TrimPrefix(fmt.Sprintf("%s_dim_%d", baseOf(o.path), axis), "_")
		for taken[name] { // an earlier run may have made it up for another axis
			name += "_"
		}
		o.dimensions[axis] = name
	}
	for axis, a := range o.tensor.Axes {
		if d := a.Dimension; d != nil {
			o.dimensions[axis] = cmp.Or(renamed[d], d.Name)
		}
	}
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
			if scalar := scalars[folderOf(parentOf(o.origin.path))+name]; scalar != nil && parentOf(scalar.path) == parentOf(o.path) {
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

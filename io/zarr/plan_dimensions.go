package zarr

import (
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
	for _, o := range p.outputs {
		o.nameDimensions(renamed, hasNames)
	}
	return nil
}

func (o *output) extentOf(d *format.Dimension) int64 {
	return o.shape[slices.IndexFunc(o.tensor.Axes, func(a format.Axis) bool { return a.Dimension == d })]
}

// nameDimensions makes up a name for an axis that has none, if some others have one or all must.
func (o *output) nameDimensions(renamed map[*format.Dimension]string, all bool) {
	if !all && !slices.ContainsFunc(o.tensor.Axes, func(a format.Axis) bool { return a.Dimension != nil }) {
		return
	}
	o.dimensions = make([]string, len(o.shape))
	for axis := range o.dimensions {
		o.dimensions[axis] = strings.TrimPrefix(fmt.Sprintf("%s_dim_%d", baseOf(o.path), axis), "_")
	}
	for axis, a := range o.tensor.Axes {
		if name, found := renamed[a.Dimension]; found {
			o.dimensions[axis] = name
		} else if a.Dimension != nil {
			o.dimensions[axis] = a.Dimension.Name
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

// withNewReferences updates the attributes that name other arrays, for a node that has moved from one group to another.
func withNewReferences(attributes pyjson.Object, from, to string, paths map[string]string) pyjson.Object {
	for _, key := range referenceAttributes {
		names := strings.Fields(pyjson.Get[string](attributes, key))
		var kept []string
		for _, name := range names {
			switch path, wasThere := paths[folderOf(from)+name]; {
			case !wasThere:
				kept = append(kept, name)
			case path != "" && parentOf(path) == to:
				kept = append(kept, baseOf(path))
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

// checkMultiscales refuses to write an OME-Zarr image whose metadata would no longer describe its arrays.
func (p *planner) checkMultiscales(g group) error {
	isImage := func(attributes pyjson.Object) bool { return attributes.Find("multiscales") >= 0 }
	if !isImage(g.attributes) && !isImage(pyjson.Get[pyjson.Object](g.attributes, "ome")) {
		return nil
	}
	if p.version != p.origin.version {
		name := map[int]string{2: "zarr-v2", 3: "zarr"}[p.origin.version]
		return fmt.Errorf("its multiscales are those of OME-Zarr for version %d, which its readers would not find in version %d; "+
			"set the output's format to %s", p.origin.version, p.version, name)
	}
	inPlace := map[string]bool{}
	for _, o := range p.outputs {
		if o.origin != nil && o.origin.path == o.path && !o.tensor.Changes.Positions && o.shape.Equal(o.origin.shape) {
			inPlace[o.path] = true
		}
	}
	for _, a := range p.origin.arrays {
		if !inPlace[a.path] && slices.Contains(levelsOf(g), a.path) {
			return fmt.Errorf("its multiscales would no longer describe the array %q, which is moved, cut or left out; "+
				"to get a plain array, add /%s to the input's path", a.path, a.path)
		}
	}
	return nil
}

// levelsOf gives the paths of the arrays that a group's multiscales list.
func levelsOf(g group) (paths []string) {
	for _, attributes := range []pyjson.Object{g.attributes, pyjson.Get[pyjson.Object](g.attributes, "ome")} {
		for _, image := range pyjson.Get[[]pyjson.Object](attributes, "multiscales") {
			for _, level := range pyjson.Get[[]pyjson.Object](image, "datasets") {
				paths = append(paths, folderOf(g.path)+pyjson.Get[string](level, "path"))
			}
		}
	}
	return paths
}

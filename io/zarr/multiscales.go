package zarr

import (
	"fmt"

	"github.com/tproc/tproc/internal/pyjson"
)

// checkMultiscales refuses to write an OME-Zarr image whose metadata would no longer describe its arrays.
// An image may be left out as a whole.
func (p *planner) checkMultiscales(groups []group) error {
	isWritten := map[string]bool{}
	for _, g := range groups {
		isWritten[g.path] = true
	}
	outputs := map[string]*output{} // by their paths in the input
	for _, o := range p.outputs {
		if o.origin != nil {
			outputs[o.origin.path] = o
			isWritten[o.oldGroup()] = true // perhaps under another name
		}
	}
	paths := p.newPaths()
	for _, g := range p.origin.groups {
		levels := levelsOf(g)
		if levels == nil || !isWritten[g.path] {
			continue
		}
		if p.version != p.origin.version {
			return fmt.Errorf("its multiscales are those of OME-Zarr for version %d, which its readers would not find in version %d; "+
				"set the output's format to %s", p.origin.version, p.version, formatNames[p.origin.version])
		}
		for _, path := range levels {
			if _, wasThere := paths[path]; wasThere && !isInPlace(outputs[path]) {
				return fmt.Errorf("its multiscales would no longer describe the array %q, which is moved, cut, quantized or left out; "+
					"to get a plain array, add /%s to the input's path", path, path)
			}
		}
	}
	return nil
}

func isInPlace(o *output) bool {
	return o != nil && o.path == o.origin.path && o.shape.Equal(o.origin.shape) && !o.tensor.Changes.Positions && o.tensor.Quant == nil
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

// checkMembers refuses a plate, a well or a list of labels that would name a group which is left out.
func (p *planner) checkMembers(groups []group) error {
	isLeftOut := map[string]bool{}
	for _, g := range p.origin.groups {
		isLeftOut[g.path] = true
	}
	for _, g := range groups {
		delete(isLeftOut, g.path)
	}
	for _, g := range groups {
		for _, name := range membersOf(g) {
			if path := folderOf(g.path) + name; isLeftOut[path] {
				return fmt.Errorf("its OME metadata would list %q, which is left out; to get one image, add that image's path to the input's", path)
			}
		}
	}
	return nil
}

func membersOf(g group) (names []string) {
	for _, attributes := range []pyjson.Object{g.attributes, pyjson.Get[pyjson.Object](g.attributes, "ome")} {
		wells := pyjson.Get[[]pyjson.Object](pyjson.Get[pyjson.Object](attributes, "plate"), "wells")
		images := pyjson.Get[[]pyjson.Object](pyjson.Get[pyjson.Object](attributes, "well"), "images")
		for _, member := range append(wells, images...) {
			names = append(names, pyjson.Get[string](member, "path"))
		}
		names = append(names, pyjson.Get[[]string](attributes, "labels")...)
	}
	return names
}

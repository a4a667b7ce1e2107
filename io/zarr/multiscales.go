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

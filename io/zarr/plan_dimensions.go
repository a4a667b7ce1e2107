package zarr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/io/format"
)

// This file keeps true what an output's metadata says about axes.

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

// checkRenamed refuses new names that would make one dimension of two.
func (p *planner) checkRenamed(renamed map[*format.Dimension]string) error {
	type scoped struct{ group, name string }
	type use struct {
		dimension *format.Dimension
		by        *output
	}
	uses := map[scoped]use{}
	for _, o := range p.outputs {
		for _, a := range o.tensor.Axes {
			d := a.Dimension
			if d == nil {
				continue
			}
			key := scoped{parentOf(o.path), cmp.Or(renamed[d], d.Name)}
			other, isUsed := uses[key]
			if isUsed && other.dimension != d && (other.dimension.Name != d.Name || other.by.oldGroup() != o.oldGroup()) {
				return fmt.Errorf("the dimensions %q of %q and %q of %q would both be named %q in one group; rename them otherwise",
					other.dimension.Name, other.by.path, d.Name, o.path, key.name)
			}
			uses[key] = use{d, o}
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

package inputs

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/job"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/io/format"
)

// This file joins tensors whose axes have names, as xarray's concat does.

// checkSameMeaning says why a later file's tensor does not go with that of the first, by what the files say about them.
func checkSameMeaning(first, next *lazy.Tensor) error {
	for axis := range first.Shape() {
		if a, b := dimensionName(first, axis), dimensionName(next, axis); a != "" && b != "" && a != b {
			return fmt.Errorf("its axis %d is the dimension %q, not %q", axis, b, a)
		}
	}
	if checker, ok := first.Native.(format.JoinChecker); ok {
		return checker.CheckJoin(next.Native)
	}
	if checker, ok := next.Native.(format.JoinChecker); ok {
		return checker.CheckJoin(first.Native)
	}
	return nil
}

// markShared finds the coordinates that the join does not lengthen. They must be equal in all the files, and are kept once.
func (o *Opener) markShared(d *Dataset, files []File, all []joined) error {
	along, err := joinedDimension(d)
	if err != nil {
		return err
	}
	for i := range all {
		j := &all[i]
		first := j.tensors[0]
		if !first.Coordinate || along != "" && dimensionName(first, 0) == along {
			continue
		}
		j.shared = true
		for number, t := range j.tensors[1:] {
			if err := o.checkEqual(d, first.Data, t.Data); errors.Is(err, errDiffers) {
				return &errs.Error{File: storage.Display(files[number+1].Path), Tensor: t.Name, Err: fmt.Errorf(
					"this coordinate differs from that of %s; to join the arrays all the same, leave it out with exclude", storage.Display(files[0].Path))}
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// dimensionName gives "" for an axis without a name.
func dimensionName(t *lazy.Tensor, axis int) string {
	if d := t.DimensionOf(axis); d != nil {
		return d.Name
	}
	return ""
}

// joinedDimension names the one along which a concatenation joins, if any. It must be axis 0 of all the data.
// It goes by the name, since each group of a store may have a dimension of its own.
func joinedDimension(d *Dataset) (string, error) {
	named := slices.IndexFunc(d.Tensors, func(t *lazy.Tensor) bool { return !t.Coordinate && t.DimensionOf(0) != nil })
	if d.Join != job.Concat || named < 0 {
		return "", nil
	}
	along := dimensionName(d.Tensors[named], 0)
	isAlong := func(a format.Axis) bool { return a.Dimension != nil && a.Dimension.Name == along }
	for _, t := range d.Tensors {
		axes := t.Axes()
		var err error
		switch first := dimensionName(t, 0); {
		case len(axes) > 1 && slices.ContainsFunc(axes[1:], isAlong):
			err = fmt.Errorf("the join is along the dimension %q, which %q has on another axis than 0; "+
				"transpose the inputs first, or leave it out with exclude", along, t.Name)
		case first != "" && first != along && !t.Coordinate:
			err = fmt.Errorf("axis 0 is the dimension %q in %q and %q in %q, and a join has one; leave one of the two out with exclude",
				along, d.Tensors[named].Name, first, t.Name)
		}
		if err != nil {
			return "", errs.InvalidIn(d.Name(), err)
		}
	}
	return along, nil
}

// nameStackedAxis makes one dimension of the new axis 0 of the tensors whose other axes have names. It has xarray's name for it.
func nameStackedAxis(d *Dataset, all []joined) {
	stacked := &format.Dimension{Name: "concat_dim"}
	var named []*lazy.Tensor
	for i, t := range d.Tensors {
		for _, a := range t.Axes() {
			if a.Dimension != nil && a.Dimension.Name == stacked.Name {
				return // the inputs are stacks themselves
			}
		}
		if !all[i].shared && slices.ContainsFunc(t.Axes(), func(a format.Axis) bool { return a.Dimension != nil }) {
			named = append(named, t)
		}
	}
	for _, t := range named {
		t.SetDimension(0, stacked)
	}
}

var errDiffers = errors.New("the arrays differ")

func (o *Opener) checkEqual(d *Dataset, a, b engine.Array) error {
	if a.Type() != b.Type() || !a.Shape().Equal(b.Shape()) {
		return errDiffers
	}
	session := o.Engine.NewSession(o.Scratch)
	defer func() { _ = session.Close() }() // scratch space holds nothing that is still needed
	return session.Scan(d.ctx, func(tile engine.Tile) error {
		if !bytes.Equal(tile.Data[0], tile.Data[1]) {
			return errDiffers
		}
		return nil
	}, a, b)
}

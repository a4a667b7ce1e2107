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
	"github.com/tproc/tproc/io/format"
)

// This file joins tensors whose axes have names, as xarray's concat does.

// joinDescriptions leaves the first file's tensor with what is true of a later one too, or says why they do not go together.
func (o *Opener) joinDescriptions(d *Dataset, first, next *lazy.Tensor, rows string) (err error) {
	if first == next {
		return nil
	}
	if err := checkSameDimensions(first, next); err != nil {
		return err
	}
	if first.Native, err = o.joinNatives(first.Native, next.Native); err != nil || !isShared(d, first, rows) {
		return err
	}
	return o.checkShared(d, first, next, rows)
}

// checkSameDimensions says why the axes of a later file's tensor do not go with those of the first.
func checkSameDimensions(first, next *lazy.Tensor) error {
	for axis := range first.Shape() {
		if a, b := first.DimensionName(axis), next.DimensionName(axis); a != "" && b != "" && a != b {
			return fmt.Errorf("its axis %d is the dimension %q, not %q", axis, b, a)
		}
	}
	return nil
}

// joinNatives gives what the first of two files says, of a tensor or of itself, as far as it holds for both.
func (o *Opener) joinNatives(first, next format.Native) (joined format.Native, err error) {
	joined = first
	var dropped []string
	if joiner, ok := first.(format.Joiner); ok {
		joined, dropped, err = joiner.JoinWith(next)
	} else if joiner, ok := next.(format.Joiner); ok {
		_, _, err = joiner.JoinWith(first)
	}
	if o.Destination != nil {
		for _, name := range dropped {
			o.Report.Notice(fmt.Sprintf("the attribute %q differs among the inputs, and is dropped", name))
		}
	}
	return joined, err
}

// rowDimension names the one along which the tensors of d are concatenated, if any.
func rowDimension(d *Dataset) (string, error) {
	if d.Join != job.Concat {
		return "", nil
	}
	rows, err := lazy.RowDimension(d.Tensors)
	if err != nil {
		return "", errs.InvalidIn(d.Name(), fmt.Errorf("join: %w", err))
	}
	return rows, nil
}

// isShared reports whether a join along a rowDimension does not lengthen a tensor, which is then kept once.
func isShared(d *Dataset, t *lazy.Tensor, rows string) bool {
	return t.LiesAcross(rows) || t.Coordinate && d.Join != job.Concat
}

// checkShared refuses a later file's tensor that differs from the first's.
func (o *Opener) checkShared(d *Dataset, first, next *lazy.Tensor, rows string) error {
	switch err := o.checkEqual(d, first, next); {
	case !errors.Is(err, errDiffers):
		return err
	case rows == "":
		return errors.New("this coordinate differs; to join the arrays all the same, leave it out with exclude")
	}
	return fmt.Errorf("it differs, and lacks the dimension %q, which as axis 0 is the one that is joined; "+
		"if you meant another, transpose the inputs first, and otherwise leave this array out with exclude", rows)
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

func (o *Opener) checkEqual(d *Dataset, first, next *lazy.Tensor) error {
	// Equal codes need not stand for equal values.
	if first.Type() != next.Type() || !first.Shape().Equal(next.Shape()) || first.Quantized() || next.Quantized() {
		return errDiffers
	}
	session := o.Engine.NewSession(o.Scratch)
	defer func() { _ = session.Close() }() // scratch space holds nothing that is still needed
	return session.Scan(d.ctx, func(tile engine.Tile) error {
		if !bytes.Equal(tile.Data[0], tile.Data[1]) {
			return errDiffers
		}
		return nil
	}, first.Data, next.Data)
}

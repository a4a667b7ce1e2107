package inputs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/errs"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/storage"
	"github.com/tproc/tproc/tensor"
)

// checkMean refuses files that cannot be averaged, whatever their tensors.
func (o *Opener) checkMean(d *Dataset, files []File) error {
	if table := slices.IndexFunc(files, func(f File) bool { return f.Table != nil }); table >= 0 {
		return errs.InvalidIn(storage.Display(files[table].Path), errors.New(
			"join: mean is for tensors, and this is a table, whose rows might not pair up; write the columns to npz first"))
	}
	switch weights := o.Input.Weights; {
	case len(files) == 1:
		return errs.InvalidIn(d.Name(), errors.New("join: mean has only this one input; name two or more, or leave join out"))
	case weights != nil && len(weights) != len(files):
		return errs.InvalidIn(d.Name(), fmt.Errorf("weights has %d numbers for %d inputs; give one for each", len(weights), len(files)))
	}
	return nil
}

// tellWeights shows which input gets which weight. A shell sorts the matches of a glob otherwise than tproc does.
func (o *Opener) tellWeights(matches []Match) {
	if len(o.Input.Weights) != len(matches) {
		return
	}
	pairs := make([]string, len(matches))
	for i, match := range matches {
		pairs[i] = fmt.Sprintf("%v for %s", o.Input.Weights[i], storage.Display(match.Path))
	}
	o.Report.Notice("the weights of the mean are " + strings.Join(pairs, ", "))
}

// average replaces the tensors of d, which are those of the first file, with their means over all the files.
func (o *Opener) average(d *Dataset, files []File) error {
	all, err := o.pairUp(d, files)
	if err != nil {
		return err
	}
	var others []string // the tensors that are not averaged
	var floats, integers int64
	for i, j := range all {
		t := d.Tensors[i]
		if j.shared {
			continue
		}
		if !t.Type().IsFloat() {
			others = append(others, t.Name)
			if t.Type().IsInteger() {
				integers += t.Shape().Count()
			}
			continue
		}
		floats += t.Shape().Count()
		t.SetValues(o.meanOf(d, j.tensors))
		if d.HoldsPlaceholders() {
			t.DropData()
		}
	}
	switch {
	case others == nil || d.IsExcerpt():
	case integers >= floats:
		// These are data, and not the counters and masks of a checkpoint.
		return &errs.Error{File: d.Name(), Tensor: d.NameForError(others[0]), Invalid: true, Err: errors.New(
			"join: mean averages only floats, and this input is mostly not floats; cast the files first, or leave such tensors out with exclude")}
	default:
		o.Report.Notice(fmt.Sprintf("these tensors are not floats, and are taken from %s: %s", storage.Display(files[0].Path), errs.SomeOf(others)))
	}
	return nil
}

// meanOf averages some floats, in the narrowest type that holds them all.
func (o *Opener) meanOf(d *Dataset, tensors []*lazy.Tensor) engine.Array {
	typ := tensors[0].Type()
	for _, t := range tensors {
		switch other := t.Type(); {
		case other.Size() > typ.Size():
			typ = other
		case other.Size() == typ.Size() && other != typ:
			typ = tensor.Float32
		}
	}
	arrays := make([]engine.Array, len(tensors))
	for i, t := range tensors {
		arrays[i] = engine.Convert(t.Data, typ)
	}
	input, name := d.Name(), d.NameForError(tensors[0].Name)
	return engine.Mean(arrays, o.Input.Weights, func(index tensor.Shape, value string) error {
		return &errs.Error{File: input, Tensor: name, Err: fmt.Errorf("the mean at %v would be %s, which does not fit %v", index, value, typ)}
	})
}

// checkAveraged says why a later file's tensor cannot be averaged with that of the first.
func checkAveraged(first, next *lazy.Tensor) error {
	typ := next.Type()
	switch {
	case next.Quantized() || next.CopyOnly != "":
		return errors.New("it is quantized; dequantize each input first")
	case typ.IsFloat() && typ.Size() == 1, !typ.IsFloat() && !typ.IsInteger() && typ != tensor.Bool:
		return fmt.Errorf("tproc does not average %v; cast each input first, or leave the tensor out with exclude", typ)
	case typ.IsFloat() != first.Type().IsFloat():
		return fmt.Errorf("its type is %v, not %v", typ, first.Type())
	case !next.Shape().Equal(first.Shape()):
		return fmt.Errorf("its shape is %v, not %v", next.Shape(), first.Shape())
	}
	return nil
}

package stages

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// NanToNum replaces NaN and the infinities, as np.nan_to_num does. In a table, a null inside a list counts as NaN.
type NanToNum struct {
	NaN    Number `yaml:"nan" short:"yes" help:"what NaN becomes; 0 by default"`
	PosInf Number `yaml:"posinf" help:"what infinity becomes; the type's largest finite value by default"`
	NegInf Number `yaml:"neginf" help:"what minus infinity becomes; the type's least finite value by default"`
	Scope  `yaml:",inline"`
}

// Name is "nan_to_num".
func (*NanToNum) Name() string { return "nan_to_num" }

func (n *NanToNum) define() (runner.Definition, error) {
	plainFloats := func(t *lazy.Tensor) bool { return t.Type().IsFloat() && !t.Quantized() }
	return runner.Definition{
		Apply: n.apply, Prefers: plainFloats, Preferred: "floats", TakesLists: true, IgnoresAxes: true, ReadsOnce: true,
	}, errors.Join(n.NaN.check(), n.PosInf.check(), n.NegInf.check())
}

func (n *NanToNum) apply(step *runner.Step, t *lazy.Tensor) error {
	typ, err := t.ValueType()
	if err != nil {
		return err
	}
	if !typ.IsFloat() {
		step.Unchanged()
		return nil
	}
	with, err := n.replacements(typ)
	if err != nil {
		return err
	}
	t.ReadNullsAsNaN()
	return t.MapValues(typ, func(dst, src []byte) int {
		kernels.NanToNum(typ, dst, src, with)
		return -1
	}, nil)
}

func (n *NanToNum) replacements(typ tensor.Type) (kernels.Replacements, error) {
	_, high := typ.Range()
	largest := Number(strconv.FormatFloat(high, 'g', -1, 64))
	nan, nanErr := n.NaN.element(typ, "nan")
	positive, positiveErr := cmp.Or(n.PosInf, largest).element(typ, "posinf")
	negative, negativeErr := cmp.Or(n.NegInf, "-"+largest).element(typ, "neginf")
	return kernels.Replacements{NaN: nan, PosInf: positive, NegInf: negative}, cmp.Or(nanErr, positiveErr, negativeErr)
}

package stages

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/kernels"
	"github.com/tproc/tproc/tensor"
)

// Quantize turns values into codes: clamp(round(x / scale) + zero point).
type Quantize struct {
	To        tensor.Type `yaml:"to" short:"yes" offer:"codes" help:"the type of the codes"`
	Scale     Parameter   `yaml:"scale" help:"a number, a list or a .npy file; measured from the data by default"`
	ZeroPoint Parameter   `yaml:"zero_point" help:"a number, a list or a .npy file; needs scale"`
	Blocking  `yaml:",inline"`
	Like      Path            `yaml:"like" help:"an earlier output, which gives the type, scales and zero points"`
	Across    Across          `yaml:"across" help:"measure one set of scales over all the input files"`
	Symmetric *bool           `yaml:"symmetric" help:"measure absmax, not min to max; the default for signed and float8 codes"`
	Rounding  tensor.Rounding `yaml:"rounding" offer:"nearest" help:"how ties round: even (default) or away"`
	Pack      *bool           `yaml:"pack" help:"store 4-bit codes two to a byte; true by default"`
	Scheme    Scheme          `yaml:"scheme" short:"yes" help:"follow a runtime's arithmetic and layout, in place of the other options"`
	Runtime   Runtime         `yaml:"runtime" help:"for a model folder's scheme, the one program that must load it; all by default"`
	Scope     `yaml:",inline"`
}

// Name is "quantize".
func (*Quantize) Name() string { return "quantize" }

// quantizeBytes is the measured size of the lazy arrays that find and apply one tensor's scales.
const quantizeBytes = 4500

func (q *Quantize) define() (runner.Definition, error) {
	switch {
	case q.Like != "":
		return q.defineLike()
	case q.Across != "":
		return q.defineAcross()
	case q.Scheme != "":
		return q.defineScheme()
	}
	var clamped *atomic.Int64
	if q.Scale.Given() {
		clamped = new(atomic.Int64)
	}
	definition := q.definition(func(step *runner.Step, t *lazy.Tensor) error { return q.applyAs(q.spec(), clamped, step, t) })
	definition.Clamped = clamped
	return definition, q.check()
}

func (q *Quantize) definition(apply func(*runner.Step, *lazy.Tensor) error) runner.Definition {
	return runner.Definition{Apply: apply, Prefers: q.prefers, Preferred: "floats of rank 2 or more", ExtraBytes: quantizeBytes}
}

// describesScales reports whether any option is set that says how to find or apply scales.
func (q *Quantize) describesScales() bool {
	return q.Scale.Given() || q.ZeroPoint.Given() || q.given() > 0 || q.Symmetric != nil || q.Rounding != ""
}

func (q *Quantize) check() error {
	switch {
	case q.To.IsZero():
		return errors.New("needs a type, such as int8, or a scheme")
	case q.Runtime != "":
		return errors.New("runtime is for a scheme, such as w4a16")
	case q.To == tensor.Bit && q.describesScales():
		return errors.New("bit keeps only the signs, and has no scale, blocks or rounding")
	case q.Pack != nil && *q.Pack != (q.To.Bits() < 8) && !q.To.Packable():
		return fmt.Errorf("pack is for int4 and uint4, not %v", q.To)
	case q.To == tensor.Bit:
		return nil
	}
	if _, err := kernels.NewQuantizer(q.spec()); err != nil {
		return err
	}
	if q.Scale.Given() && !q.ZeroPoint.Given() {
		switch {
		case q.To.Kind() == tensor.KindUint:
			return needsZeroPoint(q.To)
		case !q.spec().Symmetric:
			return errors.New("a zero point is measured only with its scale; " +
				"give a zero_point, or leave out the scale or symmetric: false")
		}
	}
	return checkParameters(q.Scale, q.ZeroPoint, q.Blocking)
}

func (q *Quantize) spec() kernels.QuantSpec {
	symmetric := q.To.Kind() != tensor.KindUint
	if q.Symmetric != nil {
		symmetric = *q.Symmetric
	}
	return kernels.QuantSpec{Code: q.To, Symmetric: symmetric, Rounding: q.Rounding}
}

func (*Quantize) prefers(t *lazy.Tensor) bool { return t.Type().IsFloat() && len(t.Shape()) >= 2 }

// applyAs quantizes t with the arithmetic of spec. With a given scale, it adds the values that it clamps to clamped.
func (q *Quantize) applyAs(spec kernels.QuantSpec, clamped *atomic.Int64, step *runner.Step, t *lazy.Tensor) error {
	values, err := t.Values()
	if err != nil {
		return err
	}
	if q.To == tensor.Bit {
		t.SetValues(packSigns(values, nanFault(step, t)))
		return nil
	}
	quantizer, err := kernels.NewQuantizer(spec)
	if err != nil {
		return err
	}
	block, err := q.blockOf(values.Shape())
	if err != nil {
		return err
	}

	quant := &lazy.Quant{Block: block, Measured: true}
	if q.Scale.Given() {
		if quant, err = givenQuant(step, t, q.To, q.Scale, q.ZeroPoint, block); err != nil {
			return err
		}
	} else {
		infinity := infinityFault(step, t, block)
		measured := engine.Calibrate(values, block, quantizer, spec.Symmetric, func(index tensor.Shape) error {
			return infinity(index, "")
		})
		values = measured.Values
		quant.Scale = measured.Scale
		if hasZeroPoints(spec) {
			quant.ZeroPoint = measured.Zero
		}
	}
	quant.SpansRows = q.spansRows(len(block))
	quant.Packed = q.packs()
	q.encode(quantizer, clamped, step, t, values, quant)
	return nil
}

func (q *Quantize) packs() bool { return q.To.Packable() && (q.Pack == nil || *q.Pack) }

func hasZeroPoints(spec kernels.QuantSpec) bool {
	return !spec.Symmetric || spec.Code.Kind() == tensor.KindUint
}

// encode makes t hold the codes of some values. If clamped is not nil, it counts the values that lie beyond the codes.
func (q *Quantize) encode(
	quantizer *kernels.Quantizer, clamped *atomic.Int64, step *runner.Step, t *lazy.Tensor, values engine.Array, quant *lazy.Quant,
) {
	how := engine.Blockwise[float32]{
		Block: quant.Block, First: quant.Scale, Second: quant.ZeroPoint, To: q.To, Kernel: quantizer.Apply, Fault: nanFault(step, t),
	}
	if format, ok := kernels.FloatFormatOf(values.Type()); ok && quantizer.Reads(format) {
		how.Stored = func(dst, x []byte, scale, zero []float32, group int) int {
			return quantizer.ApplyFloats(dst, format.Floats(x), scale, zero, group)
		}
	}
	if clamped != nil {
		how.Counting = countClamped(quantizer, clamped)
	}
	t.SetValues(engine.MapBlocks(values, how))
	t.Quant = quant
}

func nanFault(step *runner.Step, t *lazy.Tensor) engine.Fault {
	return step.Fault(t, func(index tensor.Shape, _ string) error {
		return fmt.Errorf("NaN at %v has no code; replace it first, as nan_to_num does", index)
	})
}

// infinityFault is for the first index of a block that holds an infinity.
func infinityFault(step *runner.Step, t *lazy.Tensor, block tensor.Shape) engine.Fault {
	whole := block.Equal(t.Shape())
	return step.Fault(t, func(index tensor.Shape, _ string) error {
		where := "the data holds"
		if !whole {
			where = fmt.Sprintf("the block that starts at %v holds", index)
		}
		return fmt.Errorf("%s infinity (in float32), so it has no scale; clip first, or give a scale", where)
	})
}

// countClamped gives a quantizing kernel that also adds to total the number of values outside the codes' range.
func countClamped(quantizer *kernels.Quantizer, total *atomic.Int64) engine.BlockKernel[float32] {
	return func(dst []byte, x, scale, zero []float32, group int) int {
		clamped, nan := quantizer.ApplyCounting(dst, x, scale, zero, group)
		if clamped > 0 {
			total.Add(int64(clamped))
		}
		return nan
	}
}

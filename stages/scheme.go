package stages

import (
	"fmt"
	"slices"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/internal/model/hf"
	"github.com/tproc/tproc/internal/model/llama"
	"github.com/tproc/tproc/internal/runner"
	"github.com/tproc/tproc/kernels/ggml"
	"github.com/tproc/tproc/tensor"
)

// Scheme names the way in which a runtime quantizes a model: "w4a16" or "fp8-dynamic" for a Hugging Face folder,
// say, or "q4_k_m" for a GGUF file.
type Scheme string

// Choices lists the schemes.
func (Scheme) Choices() []string { return append(hf.SchemeNames(), llama.SchemeNames()...) }

// defineScheme gives what a scheme does to one file.
func (q *Quantize) defineScheme(file *lazy.File) (runner.Definition, error) {
	if file.KeepsPlain {
		decline := func(step *runner.Step, _ *lazy.Tensor) error {
			step.Decline()
			return nil
		}
		return runner.Definition{Apply: decline, IgnoresElements: true}, nil
	}
	if scheme, ok := hf.FindScheme(string(q.Scheme)); ok {
		return q.defineCompressed(scheme, file)
	}
	types, err := llama.Quantize(file, string(q.Scheme))
	return runner.Definition{
		Prefers: func(t *lazy.Tensor) bool { return !types[t.Name].IsZero() },
		Apply:   func(step *runner.Step, t *lazy.Tensor) error { return toGGUFType(step, t, types[t.Name]) },
	}, err
}

// defineCompressed sets up the general quantization for a compressed-tensors scheme.
func (q *Quantize) defineCompressed(scheme hf.Scheme, file *lazy.File) (runner.Definition, error) {
	for _, t := range file.Tensors {
		if t.CopyOnly != "" {
			return runner.Definition{}, fmt.Errorf("tensor %q is %s", t.Name, t.CopyOnly)
		}
	}
	general := &Quantize{To: scheme.Code, Blocking: Blocking{Block: scheme.Block}}
	if scheme.Block == nil {
		general.Axis = new(0)
	}
	usual := file.UsualFloat()
	apply := func(step *runner.Step, t *lazy.Tensor) error {
		takes, err := scheme.Takes(file, t, slices.Contains(q.Only, t.Name))
		if !takes {
			step.Decline()
			return err
		}
		values, err := t.Values()
		if err != nil {
			return err
		}
		// The runtime computes scales in the weights' own type. Codes and integers get the type of the rest of the model.
		precision := values.Type()
		if t.Quantized() || !precision.IsFloat() || precision.Size() == 1 {
			precision = usual
			t.SetValues(engine.Convert(values, precision))
		}
		if err := general.applyAs(scheme.Arithmetic(precision), nil, step, t); err != nil {
			return err
		}
		scheme.SetLayout(t, precision)
		return nil
	}
	return runner.Definition{Apply: apply, Prefers: hf.IsLinear}, nil
}

// toGGUFType encodes t in the type that a GGUF scheme chose for it. The zero type means that it is to stay as it is.
func toGGUFType(step *runner.Step, t *lazy.Tensor, to tensor.Type) error {
	if to.IsZero() {
		step.Decline()
		return nil
	}
	codec, ok := ggml.Lookup(to)
	if !ok {
		return (&Cast{To: to}).apply(step, t)
	}
	values, err := t.Values()
	if err != nil {
		return err
	}
	block := int64(to.BlockValues())
	t.Quant = nil
	t.BlockedShape = values.Shape()
	t.Data = engine.Regroup(engine.Convert(values, tensor.Float32), engine.Regrouping{
		In: block, Out: 1, To: to, Length: values.Shape().Last() / block,
		Kernel: func(dst, src []byte, _, _ int) int { return codec.Encode(dst, tensor.As[float32](src)) },
		Fault: step.Fault(t, func(index tensor.Shape, value string) error {
			return fmt.Errorf("%s at %v cannot be stored as %v", value, index, to)
		}),
	})
	return nil
}

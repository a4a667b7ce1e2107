package stages

import (
	"cmp"
	"errors"
	"fmt"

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

// Runtime names the program that will load a quantized Hugging Face folder, such as "vllm".
// Without one, a scheme refuses what any of them is known not to load.
type Runtime string

// Choices lists the runtimes.
func (Runtime) Choices() []string { return hf.RuntimeNames() }

func (q *Quantize) defineScheme() (runner.Definition, error) {
	definition := runner.Definition{ForFile: q.defineGGUF, ExtraBytes: quantizeBytes}
	if err := errors.Join(oneOf("scheme", q.Scheme), oneOf("runtime", q.Runtime)); err != nil {
		return definition, err
	}
	scheme, isCompressed := hf.FindScheme(string(q.Scheme))
	others := *q
	if isCompressed {
		others.Group = nil
	} else if q.Runtime != "" {
		return definition, fmt.Errorf("runtime is for the schemes of model folders, and %s is for llama.cpp", q.Scheme)
	}
	if !others.To.IsZero() || others.describesScales() || others.Pack != nil {
		return definition, fmt.Errorf("scheme %s sets the type and the scales itself; leave out the options for those", q.Scheme)
	}
	if !isCompressed {
		return definition, nil
	}

	var err error
	scheme.Runtime = hf.Runtime(q.Runtime)
	if q.Group != nil {
		scheme, err = scheme.WithGroup(*q.Group)
	}
	definition.IsFolderScheme = true
	definition.ForFile = func(step *runner.Step) (runner.Definition, error) { return q.defineCompressed(scheme, step.File) }
	return definition, err
}

// defineCompressed gives what a compressed-tensors scheme does to one file.
func (q *Quantize) defineCompressed(scheme hf.Scheme, file *lazy.File) (runner.Definition, error) {
	if file.KeepsPlain {
		decline := func(step *runner.Step, _ *lazy.Tensor) error {
			step.DeclineBecause("belongs to a module whose loader reads only plain values")
			return nil
		}
		return runner.Definition{Apply: decline, IgnoresElements: true}, nil
	}
	for _, t := range file.Tensors {
		if t.CopyOnly != "" {
			return runner.Definition{}, fmt.Errorf("tensor %q is %s", t.Name, t.CopyOnly)
		}
	}
	choice := &hf.Choice{Scheme: scheme, Model: hf.ModelOf(file), Alone: file.HasOneTensor(), Only: q.Only}
	usual := cmp.Or(lazy.UsualFloat(file.Tensors), tensor.Float32)
	apply := func(step *runner.Step, t *lazy.Tensor) error {
		if why := choice.Obstacle(t); why != "" {
			step.DeclineBecause(why)
			return nil
		}
		return toCompressed(step, t, scheme, usual)
	}
	return runner.Definition{
		Apply: apply, Prefers: choice.Prefers, Check: choice.Check, IgnoresAxes: true,
		TookNothing: errors.New("it takes no tensor, since by default a scheme takes the linear layers in a model's blocks, " +
			"and there are none; name any other linear layers with only"),
	}, nil
}

// toCompressed quantizes t with a scheme's arithmetic. Usual is the float type of the rest of the model.
func toCompressed(step *runner.Step, t *lazy.Tensor, scheme hf.Scheme, usual tensor.Type) error {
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
	general := &Quantize{To: scheme.Code, Blocking: Blocking{Block: scheme.Block}}
	if scheme.Block == nil {
		general.Axis = new(0)
	}
	if err := general.applyAs(scheme.Arithmetic(precision), nil, step, t); err != nil {
		return err
	}
	scheme.SetLayout(t, precision)
	return nil
}

// defineGGUF gives what a scheme of llama.cpp does to one file.
func (q *Quantize) defineGGUF(step *runner.Step) (runner.Definition, error) {
	types, err := llama.Quantize(step.File, string(q.Scheme))
	return runner.Definition{
		Prefers: func(t *lazy.Tensor) bool { return !types[t.Name].IsZero() },
		Apply:   func(step *runner.Step, t *lazy.Tensor) error { return toGGUFType(step, t, types[t.Name]) },
	}, err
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

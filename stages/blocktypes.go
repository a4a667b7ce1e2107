package stages

import (
	"fmt"

	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/kernels/ggml"
	"github.com/tproc/tproc/tensor"
)

// toBlockTypes is a GGUF scheme at work on one model.
type toBlockTypes struct {
	*Quantize
	types map[string]tensor.Type
}

func (b *toBlockTypes) prefers(t *Tensor) bool { return !b.types[t.Name].IsZero() }

func (b *toBlockTypes) Apply(step *Step, t *Tensor) error {
	to := b.types[t.Name]
	if to.IsZero() {
		step.declined = true
		return nil
	}
	codec, ok := ggml.Lookup(to)
	if !ok {
		return (&Cast{To: to}).Apply(step, t)
	}
	values, err := t.Values()
	if err != nil {
		return err
	}
	run := int64(to.BlockValues())
	t.Quant, t.BlockedShape = nil, values.Shape()
	t.Data = engine.Regroup(engine.Convert(values, tensor.Float32), engine.Regrouping{
		In: run, Out: 1, To: to, Length: lastExtent(values.Shape()) / run,
		Kernel: func(dst, src []byte, _, _ int) int { return codec.Encode(dst, tensor.As[float32](src)) },
		Fault: step.Fault(t, func(index tensor.Shape, value string) error {
			return fmt.Errorf("%s at %v cannot be stored as %v", value, index, to)
		}),
	})
	return nil
}

func decodeBlocks(t *Tensor, codec ggml.Codec) engine.Array {
	return engine.Regroup(t.Data, engine.Regrouping{
		In: 1, Out: int64(t.Type().BlockValues()), To: tensor.Float32, Length: lastExtent(t.BlockedShape),
		Kernel: func(dst, src []byte, _, _ int) int {
			codec.Decode(tensor.As[float32](dst), src)
			return -1
		},
	})
}

package stages

import (
	"github.com/tproc/tproc/internal/engine"
	"github.com/tproc/tproc/tensor"
)

// Map is a stage of the caller's own that computes each float32 result from one value.
// Its function fills dst from as many values of x. It is called from many goroutines, on pieces in no set order.
// Among several tensors that are not alike, set Only or Skip in its Selection.
func Map(name string, function func(dst, x []float32)) Stage {
	return &mapping{name: name, function: function}
}

type mapping struct {
	Scope
	name     string
	function func(dst, x []float32)
}

func (m *mapping) Name() string { return m.name }

func (m *mapping) Apply(_ *Step, t *Tensor) error {
	values, err := t.Values()
	if err != nil {
		return err
	}
	t.SetValues(engine.Map(engine.Detached(engine.Convert(values, tensor.Float32)), tensor.Float32, func(dst, src []byte) int {
		m.function(tensor.As[float32](dst), tensor.As[float32](src))
		return -1
	}, nil))
	return nil
}

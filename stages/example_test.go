package stages_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

// A stage that computes np.diff(x, axis=0).
func ExampleEachTensor() {
	diff := stages.EachTensor("diff", func(_ *stages.Step, t *stages.Tensor) error {
		rows := t.Shape()[0] - 1
		previous := t.Copy()
		if err := previous.Pick(0, tensor.All(rows)); err != nil {
			return err
		}
		if err := t.Pick(0, tensor.Range{Start: 1, Step: 1, Count: rows}); err != nil {
			return err
		}
		return t.MapWith(previous, func(dst, x, y []float32) {
			for i := range dst {
				dst[i] = x[i] - y[i]
			}
		})
	})
	var out bytes.Buffer
	p := pipeline.Pipeline{
		Input:  pipeline.Input{Reader: bytes.NewReader(tensor.AsBytes([]float32{1, 4, 9, 16})), Format: "raw", Type: tensor.Float32},
		Output: pipeline.Output{Writer: &out},
		Stages: []stages.Stage{diff},
	}
	if _, err := p.Run(context.Background(), pipeline.Options{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensor.As[float32](out.Bytes()))
	// Output: [3 5 7]
}

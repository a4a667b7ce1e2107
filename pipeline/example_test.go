package pipeline_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tproc/tproc/pipeline"
	"github.com/tproc/tproc/stages"
	"github.com/tproc/tproc/tensor"
)

func floats(values ...float32) pipeline.Input {
	return pipeline.Input{Reader: bytes.NewReader(tensor.AsBytes(values)), Format: "raw", Type: tensor.Float32}
}

// Files to files, with progress.
func ExamplePipeline_Run() {
	folder, err := os.MkdirTemp("", "tproc")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()

	p := pipeline.Pipeline{
		Input:  pipeline.Input{Paths: []string{"../examples/data/x.npy"}},
		Output: pipeline.Output{Path: filepath.Join(folder, "x.npy")},
		Stages: []stages.Stage{&stages.Transpose{}, &stages.Quantize{To: tensor.Int8}},
	}
	var last pipeline.Progress
	result, err := p.Run(context.Background(), pipeline.Options{Progress: func(now pipeline.Progress) { last = now }})
	for _, path := range result.Outputs {
		fmt.Println(filepath.Base(path))
	}
	fmt.Println(last.FilesDone, "of", last.Files, err)
	// Output:
	// x.npy
	// x.quant.npz
	// 1 of 1 <nil>
}

// An io.Reader to an io.Writer.
func ExamplePipeline_Run_streams() {
	var out bytes.Buffer
	p := pipeline.Pipeline{
		Input:  floats(1, 2, 3, 4, 5, 6),
		Output: pipeline.Output{Writer: &out},
		Stages: []stages.Stage{&stages.Reshape{Shape: []int64{2, 3}}, &stages.Transpose{}, &stages.Cast{To: tensor.Uint8}},
	}
	if _, err := p.Run(context.Background(), pipeline.Options{}); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d\n", out.Bytes())
	// Output: [1 4 2 5 3 6]
}

// A stage of the caller's own runs fused with the others.
func ExamplePipeline_Run_ownStage() {
	relu := stages.Map("relu", func(dst, x []float32) {
		for i, value := range x {
			dst[i] = max(value, 0)
		}
	})
	var out bytes.Buffer
	p := pipeline.Pipeline{Input: floats(-1, 2, -3, 4), Output: pipeline.Output{Writer: &out}, Stages: []stages.Stage{relu, &stages.Reverse{}}}
	if _, err := p.Run(context.Background(), pipeline.Options{}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensor.As[float32](out.Bytes()))
	// Output: [4 0 2 0]
}

// Errors have types: a wrong pipeline matches ErrInvalid, and a value that does not fit says where it is.
func ExampleError() {
	p := pipeline.Pipeline{Input: floats(1, 70000), Output: pipeline.Output{Writer: new(bytes.Buffer)}, Stages: []stages.Stage{&stages.Cast{To: tensor.Float16}}}
	_, err := p.Run(context.Background(), pipeline.Options{})
	if overflow, ok := errors.AsType[*stages.OverflowError](err); ok {
		fmt.Println(overflow.Value, "at", overflow.Index, errors.Is(err, pipeline.ErrInvalid))
	}

	p.Input, p.Stages = floats(1, 2), []stages.Stage{&stages.Reverse{Axes: []int{3}}}
	_, err = p.Run(context.Background(), pipeline.Options{})
	fmt.Println(errors.Is(err, pipeline.ErrInvalid))
	// Output:
	// 70000 at [1] false
	// true
}

func ExamplePipeline_Plan() {
	p := pipeline.Pipeline{
		Input:  floats(1, 2, 3, 4, 5, 6),
		Output: pipeline.Output{Path: "never-written.npy"},
		Stages: []stages.Stage{&stages.Reshape{Shape: []int64{-1, 2}}, &stages.Cast{To: tensor.BFloat16}},
	}
	forecast, err := p.Plan(context.Background(), pipeline.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, state := range forecast.Files[0].Tensors[0].States {
		fmt.Println(state.Type, state.Shape, state.Bytes)
	}
	// Output:
	// float32 [6] 24
	// float32 [3, 2] 24
	// bfloat16 [3, 2] 12
}

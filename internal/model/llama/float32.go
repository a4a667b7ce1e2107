package llama

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/tensor"
)

var runnableFloats = []tensor.Type{tensor.Float32, tensor.Float16, tensor.BFloat16}

// CheckTypes refuses a model that is being written as GGUF, if the stages gave a tensor a type on which llama.cpp aborts.
// Before holds the tensors as they were read. One that keeps its type is no fault of the job, and passes.
func CheckTypes(file *lazy.File, before []*format.Tensor) error {
	if !writesModel(file) {
		return nil
	}
	was := make(map[string]tensor.Type, len(before))
	for _, t := range before {
		was[t.Name] = t.Type
	}
	var wrong []*lazy.Tensor
	for _, t := range file.Tensors {
		if t.Type() != was[t.Name] && !t.Quantized() && !slices.Contains(runnableFloats, t.Type()) {
			return fmt.Errorf("tensor %q would be %v, which llama.cpp cannot run; use float16, or a scheme such as q8_0", t.Name, t.Type())
		}
		if t.Type() != tensor.Float32 && t.Type() != was[t.Name] && needsFloat32(describe(t)) {
			wrong = append(wrong, t)
		}
	}
	if len(wrong) == 0 {
		return nil
	}
	return fmt.Errorf("tensor %q would be %v, and llama.cpp runs norms, biases and the like only in float32; "+
		"leave out only, or add skip: %s", wrong[0].Name, wrong[0].Type(), lazy.GlobsFor(wrong))
}

// needsFloat32 reports whether ggml uses t element by element, which it does only in float32.
// It takes other types where it multiplies by a matrix, as for a router, or looks up rows, as for positions.
func needsFloat32(t *format.Tensor) bool {
	switch {
	case !strings.HasSuffix(t.Name, "weight"), containsAny(t.Name, "_norm.weight", "ssm_conv1d", "shortconv.conv.weight"):
		return true
	case containsAny(t.Name, "ffn_gate_inp", "cls.", "token_types"): // these may have a single row
		return false
	}
	return !isMatrix(t.Shape)
}

package llama

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tproc/tproc/internal/lazy"
	"github.com/tproc/tproc/io/format"
	"github.com/tproc/tproc/io/format/formattest"
	"github.com/tproc/tproc/io/gguf"
	"github.com/tproc/tproc/kernels/ggml"
	"github.com/tproc/tproc/tensor"
)

// The expected types follow llama-quantize, with which interop/models/test_gguf.py compares whole files.

// header reads a GGUF file that has no tensors. Each key is followed by its value, a string, a uint32 or a []int32.
func header(t *testing.T, keysAndValues ...any) *format.File {
	t.Helper()
	little := binary.LittleEndian
	text := func(to []byte, s string) []byte { return append(little.AppendUint64(to, uint64(len(s))), s...) }
	data := little.AppendUint64([]byte("GGUF\x03\x00\x00\x00"), 0)
	data = little.AppendUint64(data, uint64(len(keysAndValues)/2))
	for pair := range slices.Chunk(keysAndValues, 2) {
		data = text(data, pair[0].(string))
		switch value := pair[1].(type) {
		case string:
			data = text(little.AppendUint32(data, 8), value)
		case uint32:
			data = little.AppendUint32(little.AppendUint32(data, 4), value)
		case []int32:
			data = little.AppendUint32(little.AppendUint32(data, 9), 5)
			data = append(little.AppendUint64(data, uint64(len(value))), tensor.AsBytes(value)...)
		}
	}
	return read(t, data)
}

func read(t *testing.T, data []byte) *format.File {
	t.Helper()
	file, err := gguf.Format.Read(t.Context(), formattest.Bytes("test.gguf", data), format.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// rewritten writes a file, with zeros for its tensors, and reads it back.
func rewritten(t *testing.T, file *format.File) *format.File {
	t.Helper()
	for _, each := range file.Tensors {
		each.Data.Source = bytes.NewReader(make([]byte, each.Bytes()))
	}
	layout, err := gguf.Format.Plan(file, format.WriteOptions{})
	filler, loadErr := formattest.Load(file)
	if err := errors.Join(err, loadErr); err != nil {
		t.Fatal(err)
	}
	return read(t, formattest.Write(t, layout, filler))
}

func chooseTypes(file *format.File, scheme string) (map[string]tensor.Type, error) {
	placeholders := &lazy.File{Header: file}
	for _, stored := range file.Tensors {
		t := lazy.Placeholder(stored.Type, stored.Shape)
		t.Name = stored.Name
		t.BlockedShape = stored.Shape
		placeholders.Tensors = append(placeholders.Tensors, t)
	}
	return Quantize(placeholders, scheme)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v; it should say %q", err, text)
	}
}

// model has float32 matrices with rows of width values. A name with %d is in every layer, the last one first.
func model(t *testing.T, architecture string, layers, experts uint32, width int64, names ...string) *format.File {
	t.Helper()
	file := header(t, "general.architecture", architecture, "general.file_type", uint32(0),
		architecture+".block_count", layers, architecture+".expert_count", experts,
		architecture+".attention.head_count", uint32(8), architecture+".attention.head_count_kv", []int32{2, 8})
	for _, name := range names {
		for layer := int(layers) - 1; layer >= 0; layer-- {
			file.Tensors = append(file.Tensors, &format.Tensor{
				Name: strings.Replace(name, "%d", fmt.Sprint(layer), 1) + ".weight", Type: tensor.Float32, Shape: tensor.Shape{2,
					width},
			})
			if !strings.Contains(name, "%d") {
				break
			}
		}
	}
	return file
}

// quantized applies a scheme and reads the written file back.
func quantized(t *testing.T, file *format.File, scheme string) *format.File {
	t.Helper()
	types, err := chooseTypes(file, scheme)
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range file.Tensors {
		if to, changes := types[each.Name]; changes {
			each.Type = to
		}
	}
	return rewritten(t, file)
}

func TestTypes(t *testing.T) {
	const down, value = "blk.%d.ffn_down", "blk.%d.attn_v"
	attention := []string{"blk.0.attn_k", "blk.0.attn_output", "blk.0.attn_q", "blk.0.attn_v"}
	for i, c := range []struct {
		file         *format.File
		scheme, want string
	}{
		{model(t, "llama", 12, 0, 256, down), "q4_k_m", "q6_k q4_k q4_k q6_k q4_k q4_k q6_k q4_k q4_k q6_k q6_k q6_k"},
		{model(t, "llama", 4, 0, 256, value), "q5_k_m", "q5_k q5_k q6_k q6_k"},
		{model(t, "llama", 4, 0, 256, "blk.%d.attn_qkv"), "q4_k_m", "q4_k q4_k q6_k q6_k"},
		{model(t, "llama", 4, 0, 256, value), "q4_0", "q4_0 q4_0 q4_0 q4_0"},
		{model(t, "llama", 4, 0, 96, down), "q4_k_m", "q5_0 q5_0 q8_0 q8_0"},
		{model(t, "llama", 4, 0, 96, down), "q5_k_m", "q5_1 q5_1 q8_0 q8_0"},
		{model(t, "llama", 2, 0, 72, down), "q6_k", "float16 float16"},
		{model(t, "llama", 1, 0, 256, "output", "token_embd"), "q4_0", "q6_k q4_0"},
		{model(t, "llama", 1, 0, 256, "token_embd"), "q4_0", "q6_k"},
		{model(t, "llama", 1, 0, 256, "token_embd"), "q8_0", "q8_0"},
		{model(t, "llama", 1, 0, 96, "token_embd"), "q4_k_m", "q8_0"},
		{model(t, "llama", 1, 8, 256, attention...), "q4_k_m", "q8_0 q5_k q4_k q8_0"},
		{model(t, "llama", 1, 4, 256, attention...), "q4_k_m", "q4_k q4_k q4_k q6_k"},
		{model(t, "llama", 2, 4, 256, down+"_exps", down+"_shexp"), "q4_k_m", "q4_k q4_k q6_k q6_k"},
		{model(t, "falcon", 4, 0, 256, "output", down), "q4_k_m", "q8_0 q4_k q4_k q5_k q5_k"},
		{model(t, "llama", 80, 0, 256, "blk.0.attn_v", "blk.1.attn_v"), "q4_k_m", "q5_k q6_k"},
		{model(t, "llama", 1, 0, 256, "output_norm", "blk.0.ffn_gate_inp", "blk.0.time_mix_w1"), "q8_0", "float32 float32 float32"},
	} {
		var got []string
		for _, each := range quantized(t, c.file, c.scheme).Tensors {
			got = append(got, each.Type.String())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("case %d, %s: got %s", i, c.scheme, got)
		}
	}
}

func TestQuantizedKeysAndOrder(t *testing.T) {
	file := quantized(t, model(t, "llama", 11, 0, 96, "blk.10.b", "blk.2.b", "token_embd", "blk.2.a"), "q4_k_m")
	var names []string
	for _, each := range file.Tensors {
		names = append(names, each.Name)
	}
	if !slices.Equal(names, []string{"token_embd.weight", "blk.2.a.weight", "blk.2.b.weight", "blk.10.b.weight"}) {
		t.Errorf("the order is %q", names)
	}
	// The file type is the scheme's, though every tensor fell back to another type.
	if got := fmt.Sprint(file.Metadata[len(file.Metadata)-2:]); got != "[{general.quantization_version 2} {general.file_type 15}]" {
		t.Errorf("the last keys are %s", got)
	}
}

func TestQuantizeRefuses(t *testing.T) {
	coded := model(t, "llama", 1, 0, 256, "output")
	coded.Tensors[0].Type = ggml.Q80
	container := rewritten(t, &format.File{})
	for message, file := range map[string]*format.File{
		"convert_hf_to_gguf.py":   {},
		"needs a GGUF model":      container,
		`key "test.block_count"`:  header(t, "general.architecture", "test"),
		"not part 1 of 2":         header(t, "split.no", uint32(0), "split.count", uint32(2)),
		"q8_0 already":            coded,
		"rows of 72 values":       model(t, "llama", 1, 0, 72, "blk.0.ffn_up"),
		"none of the model's 1 l": model(t, "llama", 1, 2, 256, "blk.1.ffn_down_exps"),
	} {
		_, err := chooseTypes(file, "q4_0")
		wantError(t, err, message)
	}
	_, err := chooseTypes(coded, "q3_k")
	wantError(t, err, "the schemes are q8_0, q4_0, q4_k_m, q5_k_m, q6_k")
}
